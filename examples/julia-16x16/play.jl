# Plays wide_game.jl through an oracle, in eight games at once. From the repository's root:
#
#     python bench/networks.py /tmp/towers && scripts/run /tmp/towers/wide16-6x64.onnx
#     julia --project=clients/julia -e 'using Pkg; Pkg.instantiate()'
#     julia --project=clients/julia examples/julia-16x16/play.jl [URL [MODEL]]
#
# That network's weights are random. With AlphaZero.jl, hand the oracle to `MctsPlayer` instead.
using Boardeval

include("wide_game.jl")
const GI = WideGame
const MAX_MOVES = 60

function play(oracle, gspec)
    game, moves, value = GI.init(gspec), 0, 0.0f0
    while !GI.game_terminated(game) && moves < MAX_MOVES
        P, value = oracle(GI.current_state(game))
        thresholds = cumsum(P)
        GI.play!(game, GI.available_actions(game)[searchsortedfirst(thresholds, rand() * last(thresholds))])
        moves += 1
    end
    return "$moves moves; last value $value; $(length(GI.available_actions(game))) of 2048 actions available"
end

client = Client(get(ARGS, 1, "http://localhost:8080"); model=get(ARGS, 2, nothing))
oracle = Oracle(client, GI, GI.Spec())
foreach(println, asyncmap(_ -> play(oracle, GI.Spec()), 1:8))
