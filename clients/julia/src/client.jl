const FIRST_PAUSE_SECONDS = 0.02
const LONGEST_PAUSE_SECONDS = 2.0
# libcurl's codes for a refused connection, a cut reply, no reply, and failures to send and receive.
const LOST_CONNECTION = (7, 18, 52, 55, 56)

"The server refused. `index` is the position at fault in a batch, from 1, or `nothing`."
struct ServerError <: Exception
    message::String
    status::Int
    code::String
    index::Union{Int,Nothing}
end

"No answer came, in spite of the retries."
struct TransportError <: Exception
    message::String
end

function Base.showerror(io::IO, error::ServerError)
    print(io, error.message, " (", error.status, " ", error.code, ")")
    error.code == "bad_index" && print(io, ". The server counts from 0, so it shows each index as one less")
    error.code == "bad_shape" && print(io, ". The server shows the axes of a Julia array in reverse")
end

Base.showerror(io::IO, error::TransportError) = print(io, error.message)

"""
    Client(url="http://localhost:8080"; model=nothing, api_key=nothing, timeout=60, retry_seconds=10)

Keeps its connections alive. Tasks and threads may share it, and it can be sent to `Distributed` workers.
`model` is for calls that name none. `timeout` is the seconds to wait for one reply, and
`retry_seconds` how long to go on after a 429, a 503 or a lost connection.
"""
struct Client
    url::String
    model::Union{String,Nothing}
    api_key::Union{String,Nothing}
    timeout::Float64
    retry_seconds::Float64
    downloader::Downloads.Downloader
    accepted_layouts::Set{Any}
    lock::ReentrantLock

    function Client(url="http://localhost:8080"; model=nothing, api_key=nothing, timeout=60, retry_seconds=10)
        occursin(r"^https?://[^/?]", url) ||
            throw(ArgumentError("$url is no server's URL; expected one like http://localhost:8080"))
        timeout > 0 && retry_seconds >= 0 || throw(ArgumentError("timeout and retry_seconds must be positive"))
        key = api_key === nothing ? nothing : strip(api_key)
        key === nothing || all(isprint, key) || throw(ArgumentError("a key must be one line"))
        downloader = Downloads.Downloader()
        downloader.easy_hook = prepare
        return new(rstrip(url, '/'), model, key, timeout, retry_seconds, downloader, Set(), ReentrantLock())
    end
end

# Hands libcurl the whole body. Downloads would stream it, which stalls when tasks upload at once.
function prepare(easy, request)
    Curl.setopt(easy, Curl.CURLOPT_PROXY, "")  # a shell's http_proxy is not meant for this
    Curl.setopt(easy, Curl.CURLOPT_LOW_SPEED_TIME, 0)  # Downloads would give up on a search after 20 silent seconds
    request.method == "POST" && Curl.setopt(easy, Curl.CURLOPT_COPYPOSTFIELDS, task_local_storage(:boardeval_body))
end

settings(client::Client) = (; client.model, client.api_key, client.timeout, client.retry_seconds)

Base.show(io::IO, client::Client) = print(io, "Client(", repr(client.url), "; model=", repr(client.model), ")")

# A copy needs connections of its own.
Base.deepcopy_internal(client::Client, ::IdDict) = Client(client.url; settings(client)...)

function Serialization.serialize(serializer::AbstractSerializer, client::Client)
    Serialization.serialize_type(serializer, Client)
    Serialization.serialize(serializer, (client.url, settings(client)))
end

function Serialization.deserialize(serializer::AbstractSerializer, ::Type{Client})
    url, keywords = Serialization.deserialize(serializer)
    return Client(url; keywords...)
end

function read_reply(status, text)
    reply = try
        read_json(text)
    catch error
        error isa ArgumentError || rethrow()
    end
    if reply isa Dict
        # /health answers 503 with its usual report while the server loads or drains.
        # A stream that fails has already had its 200.
        is_answer = status == 200 && !haskey(reply, "error")
        (is_answer || status == 503 && haskey(reply, "status") && haskey(reply, "backend")) && return reply
        refusal = get(reply, "error", nothing)
        if refusal isa Dict && haskey(refusal, "message")
            index = get(refusal, "index", nothing)
            code = string(get(refusal, "code", "http_error"))
            throw(ServerError(refusal["message"], status, code, index === nothing ? nothing : index + 1))
        end
    end
    message = "the reply is not boardeval's; check the URL and any proxy: $(first(text, 200))"
    throw(ServerError(message, status, "http_error", nothing))
end

function retry_after(response::Downloads.Response)
    return something(tryparse(Int, get(Dict(response.headers), "retry-after", "")), 0)
end

function send_once(client::Client, method, path, body, output)
    # An empty Expect saves a round trip before a large body.
    headers = ["Content-Type" => "application/json", "Expect" => nothing]
    client.api_key === nothing || push!(headers, "Authorization" => "Bearer $(client.api_key)")
    response = task_local_storage(:boardeval_body, body) do
        Downloads.request(client.url * path; method, output, headers, client.timeout, client.downloader, throw=false)
    end
    return response, String(take!(output))
end

function send(client::Client, method, path, body=""; output=IOBuffer())
    pause, give_up = FIRST_PAUSE_SECONDS, nothing
    while true
        response, text = send_once(client, method, path, body, output)
        failed = response isa Downloads.RequestError
        may_pass = failed ? response.code in LOST_CONNECTION : response.status in (429, 503) && !startswith(path, "/health")
        give_up = something(give_up, time() + client.retry_seconds)
        at_least = failed ? 0 : retry_after(response)
        if !may_pass || time() + at_least >= give_up
            failed || return read_reply(response.status, text)
            throw(TransportError("no answer from $(client.url): $(response.message). Is `boardeval serve` running there?"))
        end
        jitter = 0.5 + time_ns() % 1000 / 2000  # from the clock, so that a seeded game stays the same
        sleep(clamp(give_up - time(), 0, at_least + pause * jitter))
        pause = min(2pause, LONGEST_PAUSE_SECONDS)
    end
end

"""
    Boardeval.call(client, method, path) -> Dict

Any other route, such as `("GET", "/models")` or `("POST", "/models/net/reload")`. The report is the
server's own, so its indices count from 0.
"""
call(client::Client, method::AbstractString, path::AbstractString) = send(client, method, path)
