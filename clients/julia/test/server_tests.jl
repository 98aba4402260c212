const CASES = read_json(read(ENV["BOARDEVAL_TEST_CASES"], String))
const CLIENT = Client(CASES["url"]; model="small")

"ONNX's `planes[c][y][x]` is `[x, y, c]` here."
planes(case) = Float32[case["planes"][c][y][x] for x in 1:7, y in 1:6, c in 1:3]
close_to(got, wanted) = length(got) == length(wanted) && maximum(abs, got .- wanted) < 1e-4

@testset "results match ONNX Runtime" begin
    for case in CASES["boards"], packed in (true, false)
        result = evaluate(CLIENT, planes(case); legal=[6, 1, 4], packed)
        @test close_to(result.policy, case["policy"]) && close_to(result.value, case["value"])
        @test findall(>(0), result.policy) == [1, 4, 6]
        sparse = evaluate(CLIENT, planes(case); legal=[6, 1, 4], sparse=true, packed)
        @test sparse.actions == [6, 1, 4] && close_to(sparse.priors, case["policy"][[6, 1, 4]])
    end
    values = [case["value"] for case in CASES["boards"]]
    @test close_to([each.value for each in evaluate_batch(CLIENT, stack(planes.(CASES["boards"])))], values)
    @test evaluate_batch(CLIENT, []) == []
    @test evaluate(CLIENT, planes(CASES["boards"][1]); legal=[], sparse=true).actions == []
    @test Boardeval.call(CLIENT, "POST", "/models/small/reload")["model_version"] isa String
    @test Boardeval.call(CLIENT, "GET", "/models/small")["actions"] == 7
end

@testset "memory and outputs" begin
    first = evaluate(CLIENT; inputs=(; step=[1, 2]), model="sum")
    second = evaluate(CLIENT, [0.5, 20]; first.memory, outputs=["total"], model="sum")
    @test second.outputs["total"] == [1.5, 22]
    large = [2^62 + 1, -3, 0, 1, 2]
    @test [each.outputs["copy"] for each in evaluate_batch(CLIENT, [large, large]; model="integers")] == [large, large]
end

@testset "errors carry the server's message" begin
    board = planes(CASES["boards"][1])
    @test_throws r"small takes 126 \(3x6x7\).*reverse" evaluate(CLIENT, permutedims(board, (3, 2, 1)))
    @test_throws "counts from 0" evaluate(CLIENT, board; legal=[8])
    refusal = try
        evaluate_batch(CLIENT, [board, zeros(125)])
    catch error
        error
    end
    @test (refusal.status, refusal.code, refusal.index) == (400, "bad_shape", 2)
    @test_throws TransportError evaluate(Client(CASES["silent_url"]; retry_seconds=0.1), [1])
end

@testset "tasks share a client, and copies work" begin
    buffer = IOBuffer()
    serialize(buffer, (CLIENT, CLIENT))
    for client in (CLIENT, deserialize(seekstart(buffer))..., deepcopy(CLIENT))
        best(action) = only(evaluate(client, (1:7) .== action; model="echo", top_k=1).actions)
        @test fetch.([Threads.@spawn best(mod1(n, 7)) for n in 1:100]) == mod1.(1:100, 7)
    end
end

@testset "retries, and every field" begin
    client = Client(CASES["scripted_url"]; api_key="secret", retry_seconds=60)
    result = evaluate(client; board=["..", "X."], to_move='O', history=[["..", ".."]], symmetry=1, moves=["a"])
    @test (result.action_names, result.terminal, result.wdl, result.value) == (["a"], "draw", [0, 1, 0], 0)
    @test result.state == Dict("fen" => "8/8")
    @test_throws r"Bad Gateway.*502" evaluate(client; fen="8/8", to_move=2)
end

include(joinpath(CASES["examples"], "julia-16x16", "wide_game.jl"))

@testset "the oracle, on 16x16 with 2,048 actions" begin
    oracle = Oracle(CLIENT, WideGame, WideGame.Spec(); model="wide")
    states = map(CASES["wide"]) do case
        WideGame.State(Int8[case["board"][y][x] for x in 1:16, y in 1:16], case["white"])
    end
    for (state, case, (batch_P, batch_V)) in zip(states, CASES["wide"], evaluate_batch(oracle, states))
        P, V = oracle(state)
        @test WideGame.available_actions(WideGame.init(WideGame.Spec(), state)) == case["legal"] .+ 1
        @test close_to(P ./ case["priors"], ones(length(P))) && close_to(V, case["value"])
        @test close_to(batch_P, P) && close_to(batch_V, V)
    end
    buffer = IOBuffer()
    serialize(buffer, deepcopy(oracle))
    @test close_to(deserialize(seekstart(buffer))(states[1])[2], CASES["wide"][1]["value"])
end
