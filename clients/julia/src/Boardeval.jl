"""
Client for boardeval, an inference server for game-board neural networks.

Actions and players count from 1 here, and from 0 on the server. Arrays are column-major, so an
input that the server lists as `[C, H, W]` is an array of size `(W, H, C)`, as in Flux.
"""
module Boardeval

using Base64: base64decode, base64encode
using Downloads: Downloads, Curl
using JSON: JSON
using Serialization: Serialization, AbstractSerializer

export Client, Oracle, ServerError, TransportError, evaluate, evaluate_batch, search, search_batch

include("json.jl")
include("client.jl")
include("evaluate.jl")
include("search.jl")
include("oracle.jl")

end
