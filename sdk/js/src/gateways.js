/** The gateways' addresses. One is used until it fails, and then the next. */
export class Gateways {
  #urls;
  #index = 0;

  /** @param {string | readonly string[]} urls */
  constructor(urls) {
    this.#urls = [urls].flat().map(baseOf);
    if (this.#urls.length === 0) throw new TypeError("give the URL of at least one gateway");
  }

  get current() {
    return this.#urls[this.#index];
  }

  /**
   * Moves on once, however many calls report the same gateway.
   * @param {string} url
   */
  failed(url) {
    if (url === this.current) this.#index = (this.#index + 1) % this.#urls.length;
  }
}

/** @param {string} text */
function baseOf(text) {
  const url = /^https?:\/\//i.test(text) ? new URL(text) : undefined;
  if (!url || url.username || url.password || url.search || url.hash) {
    throw new TypeError("a gateway's URL starts with http:// or https://, and has no user, query or fragment");
  }
  return url.origin + url.pathname.replace(/\/+$/, "");
}
