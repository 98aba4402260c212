# What the API needs on top of JSON.jl, the same in its versions 0.21 and 1.

plain(value::Union{Nothing,Integer,AbstractString}) = value
plain(name::Union{Symbol,AbstractChar}) = string(name)

# JSON.jl 0.21 would write NaN as null, which the server reads as a field that is left out.
function plain(number::Real)
    isfinite(number) || throw(ArgumentError("$number cannot be sent; expected a finite number"))
    return Float64(number)
end

plain(items::Union{AbstractVector,Tuple,AbstractSet}) = Any[plain(item) for item in items]

# The last axis is the outermost list, which keeps the elements in their order in memory.
plain(array::AbstractArray) = plain(collect(eachslice(array; dims=ndims(array))))

plain(object::Union{AbstractDict,NamedTuple}) =
    Dict{String,Any}(string(name) => plain(value) for (name, value) in pairs(object))

plain(value) = throw(ArgumentError("a $(typeof(value)) cannot be sent; expected numbers, strings or arrays"))

write_json(io::IO, value) = print(io, JSON.json(plain(value)))

function read_json(text::String)
    try
        return JSON.parse(text; dicttype=Dict{String,Any})
    catch error
        error isa InterruptException && rethrow()
        throw(ArgumentError("not JSON: $(sprint(showerror, error))"))
    end
end
