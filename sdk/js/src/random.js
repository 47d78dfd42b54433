/** Returns 128 random bits as text. crypto.randomUUID would need a page that came over HTTPS. */
export function randomText() {
  return Array.from(crypto.getRandomValues(new Uint32Array(4)), (n) => n.toString(16).padStart(8, "0")).join("");
}
