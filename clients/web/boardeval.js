/**
 * A client for boardeval's HTTP API, for browsers and Node. Fields have the names of docs/api.md.
 *
 *     const client = new Client("http://localhost:8080");
 *     const { action_names, value } = await client.evaluate({ moves: ["4", "4"], top_k: 1 });
 */

/**
 * @typedef {{f32: string} | {f16: string} | {u8: string} | {i32: string} | {i64: string} | {bits: string}} Packed
 * @typedef {number | boolean | Packed | Float32Array | Int32Array | BigInt64Array | Uint8Array | unknown[]} Tensor
 * @typedef {string | number | null} Cell
 * @typedef {string | Cell[] | Cell[][]} Rows
 */

/**
 * @typedef {object} PositionOptions
 * @property {number} [top_k]
 * @property {number} [temperature]
 * @property {"none" | "average" | "random" | number} [symmetry]
 */

/**
 * @typedef {object} PositionFields
 * @property {Rows} [board]
 * @property {string | number} [to_move]
 * @property {Rows[]} [history]
 * @property {string} [fen]
 * @property {string} [pgn]
 * @property {string} [sgf] This and the next three are for Go.
 * @property {number | number[]} [size]
 * @property {number} [komi]
 * @property {string} [rules]
 * @property {string | (string | number)[]} [moves]
 * @property {Tensor} [input]
 * @property {Record<string, Tensor>} [inputs]
 * @property {(number | string)[]} [legal]
 * @property {Tensor} [mask]
 * @property {string} [memory]
 */

/**
 * @typedef {object} RequestOptions
 * @property {string} [model]
 * @property {string} [model_version]
 * @property {boolean} [sparse]
 * @property {boolean} [state]
 * @property {boolean} [ownership]
 * @property {string[]} [outputs]
 * @property {boolean} [packed] The client unpacks the reply, so this only saves bytes.
 * @property {number} [timeout_ms]
 */

/**
 * @typedef {PositionFields & PositionOptions} Position
 * @typedef {RequestOptions & PositionOptions} Options
 * @typedef {{model: string, model_version: string, backend: string}} Source
 * @typedef {{signal?: AbortSignal}} Control
 */

/**
 * @typedef {object} Result
 * @property {number[]} [policy]
 * @property {number[]} [actions]
 * @property {number[]} [priors]
 * @property {string[]} [action_names]
 * @property {number} [value] For the side to move.
 * @property {[number, number, number]} [wdl]
 * @property {number[]} [values]
 * @property {number} [score] The lead in points of the side to move.
 * @property {number[]} [ownership] From -1 to 1 for each point, for the side to move.
 * @property {number} [moves_left] In plies.
 * @property {"win" | "loss" | "draw"} [terminal]
 * @property {string} [reason] Why the game ended.
 * @property {string[]} [guessed] What rests on an assumption, such as "value" or "history".
 * @property {{board?: string[][], to_move?: string, fen?: string, komi?: number, rules?: string}} [state]
 * @property {string} [memory]
 * @property {Record<string, number[]>} [outputs]
 */

/**
 * @typedef {object} SearchSettings
 * @property {number} [visits]
 * @property {number} [time_ms]
 * @property {"puct" | "gumbel"} [method]
 * @property {number} [temperature]
 * @property {number} [noise]
 * @property {number} [seed]
 * @property {number} [top_k]
 */

/**
 * @typedef {PositionFields & SearchSettings} SearchPosition
 * @typedef {Pick<RequestOptions, "model" | "model_version" | "state" | "timeout_ms"> & SearchSettings} SearchOptions
 * @typedef {Pick<Result, "value" | "wdl" | "score" | "terminal" | "reason" | "guessed" | "state"> & Findings} SearchResult
 */

/**
 * @typedef {object} Candidate Its `value` and `proven` are for the side to move at the root.
 * @property {string} move
 * @property {number} [action]
 * @property {number} visits
 * @property {number} prior
 * @property {number} [score]
 * @property {number} value
 * @property {number} target
 * @property {"win" | "loss" | "draw"} [proven]
 * @property {string[]} line
 */

/**
 * @typedef {object} Findings
 * @property {string} [move]
 * @property {number} [action]
 * @property {"win" | "loss" | "draw"} [proven]
 * @property {number} visits
 * @property {Candidate[]} candidates Best first.
 * @property {string} [cut_short]
 */

/**
 * `onProgress` gets the reply so far, a few times a second. Aborting ends the search on the server too.
 * @template Reply
 * @typedef {Control & {onProgress?: (reply: Reply) => void}} SearchControl
 */

/**
 * @typedef {object} Board Chess has only the first four.
 * @property {string | null} rules "place", "drop", "reversi", "chess", "go", or the name of a library's game.
 * @property {number} rows
 * @property {number} columns
 * @property {number} symmetry_count
 * @property {string[]} [players]
 * @property {string} [empty]
 * @property {string[]} [other_symbols]
 * @property {number | null} [in_a_row]
 * @property {"cells" | "columns" | null} [actions]
 * @property {string[] | null} [action_names]
 * @property {number} [komi]
 * @property {string} [ruleset]
 * @property {boolean} [any_size] Whether a request may choose the `size`.
 */

/**
 * @typedef {object} Model
 * @property {string} name
 * @property {string} model_version
 * @property {string} backend
 * @property {string} precision
 * @property {{name: string, type: string, shape: number[], role: string}[]} inputs
 * @property {{name: string, type: string, shape: number[], sampled: boolean}[]} outputs
 * @property {number} actions
 * @property {number[]} branches
 * @property {Record<string, object | null>} roles
 * @property {Board | null} board
 * @property {boolean} searchable
 * @property {string[]} notes
 * @property {Position & Options} example
 */

/** @typedef {"max_visits" | "max_search_seconds" | "max_searches" | "max_tree_bytes"} SearchLimit */

/**
 * @typedef {object} Health
 * @property {"ok" | "degraded" | "loading" | "draining"} status
 * @property {string} backend
 * @property {string | null} fallback_reason
 * @property {{name: string, backend: string, precision: string, fallback_reason: string | null}[]} models
 * @property {Record<"max_batch" | "max_queue" | "max_positions" | "max_body_bytes" | SearchLimit, number>} limits
 */

/** The server, or a proxy before it, refused. A failure to connect is fetch's own error. */
export class BoardevalError extends Error {
  /**
   * @param {number} status
   * @param {{code?: string, message: string, index?: number}} error
   * @param {string | null} [retryAfter]
   */
  constructor(status, error, retryAfter) {
    super(error.message);
    this.name = "BoardevalError";
    this.status = status;
    this.code = error.code;
    /** The position at fault, in a list. */
    this.index = error.index;
    /** After a 429 or 503, the seconds to wait before trying again. */
    this.retryAfter = Number(retryAfter) || undefined;
  }
}

/**
 * JSON would write a typed array as an object, and NaN as null, which means "left out". A number
 * that it cannot hold goes as a string instead, so that the server refuses it and names the field.
 * @this {Record<string, unknown>}
 * @param {string} key
 * @param {unknown} value
 */
function toPlain(key, value) {
  const original = this[key]; // from before the toJSON of Node's Buffer
  if (ArrayBuffer.isView(original)) return [.../** @type {Uint8Array} */ (original)];
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : `${value}`;
  const isField = !Array.isArray(this); // in a tensor, null is refused too, and with its index
  return isField && typeof value === "number" && !Number.isFinite(value) ? `${value}` : value;
}

/** @type {(key: string, value: any) => unknown} */
function unpack(_, value) {
  const text = value?.f32 ?? value?.i64;
  if (typeof text !== "string") return value;
  const { buffer } = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return "f32" in value ? [...new Float32Array(buffer)] : Array.from(new BigInt64Array(buffer), Number);
}

/**
 * Reads server-sent events, and gives the last one's reply.
 * @param {ReadableStream<Uint8Array>} body
 * @param {(reply: any) => void} onProgress
 */
async function readEvents(body, onProgress) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  let last;
  try {
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
      const lines = (unread + piece.value).split("\n");
      unread = lines.pop() ?? "";
      for (const line of lines.filter((each) => each.startsWith("data:"))) {
        const reply = JSON.parse(line.slice("data:".length));
        if (reply.partial) onProgress(reply);
        else last = reply;
      }
    }
  } catch (error) {
    await reader.cancel().catch(() => {}); // which ends the search, if it was `onProgress` that threw
    throw error;
  }
  if (!last) throw new TypeError("the stream broke off before the search's last result");
  if (last.error) throw new BoardevalError(200, last.error);
  return last;
}

export class Client {
  #url;
  #headers;

  /**
   * @param {string | URL} url The server's address, with any path that a proxy adds.
   * @param {{headers?: Record<string, string>}} [options]
   */
  constructor(url, options) {
    this.#url = String(url).replace(/\/+$/, "");
    this.#headers = options?.headers;
  }

  /**
   * @param {Position & Options} request
   * @param {Control} [control]
   * @returns {Promise<Result & Source>}
   */
  evaluate(request, control) {
    return this.#send("/evaluate", request, control);
  }

  /**
   * @param {Position[]} positions
   * @param {Options} [options]
   * @param {Control} [control]
   * @returns {Promise<{results: Result[]} & Source>}
   */
  evaluateMany(positions, options, control) {
    return this.#send("/evaluate", { ...options, positions }, control);
  }

  /**
   * @param {SearchPosition & SearchOptions} request
   * @param {SearchControl<SearchResult & Source>} [control]
   * @returns {Promise<SearchResult & Source>}
   */
  search(request, control) {
    return this.#send("/search", { ...request, stream: Boolean(control?.onProgress) }, control);
  }

  /**
   * @param {SearchPosition[]} positions
   * @param {SearchOptions} [options]
   * @param {SearchControl<{results: SearchResult[]} & Source>} [control]
   * @returns {Promise<{results: SearchResult[]} & Source>}
   */
  searchMany(positions, options, control) {
    return this.#send("/search", { ...options, positions, stream: Boolean(control?.onProgress) }, control);
  }

  /**
   * Also resolves while the server is loading or draining.
   * @returns {Promise<Health>}
   */
  health() {
    return this.#send("/health");
  }

  /** @returns {Promise<Model[]>} */
  async models() {
    return (await this.#send("/models")).models;
  }

  /**
   * @param {string} name
   * @returns {Promise<Model>}
   */
  model(name) {
    return this.#send(`/models/${encodeURIComponent(name)}`);
  }

  /**
   * @param {string} path
   * @param {Record<string, unknown>} [body]
   * @param {SearchControl<any>} [control]
   */
  async #send(path, body, control) {
    const response = await fetch(this.#url + path, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body, toPlain),
      headers: this.#headers,
      signal: control?.signal,
    });
    if (body?.stream && response.ok && response.body && control?.onProgress)
      return readEvents(response.body, control.onProgress);
    const text = await response.text();
    let reply;
    try {
      reply = JSON.parse(text, body?.packed ? unpack : undefined);
    } catch {
      reply = undefined;
    }
    if (reply && (response.ok || (path === "/health" && reply.limits))) return reply;
    const message = `${this.#url}${path} answered ${response.status}, but not as boardeval does; check the address`;
    const error = reply?.error?.message ? reply.error : { message };
    throw new BoardevalError(response.status, error, response.headers.get("Retry-After"));
  }
}
