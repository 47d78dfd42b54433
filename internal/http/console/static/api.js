// Requests to the gateway. The key goes only in a header.
import { ask, el } from './dom.js';

const keyName = 'shardkeel-key';
// The gateway takes up to 5 s to say that Redis does not answer.
const pollTimeoutMs = 8000;
// A key that was refused will be again, and a new key loads the page anew.
const refusedPauseMs = 30000;

// path is a template tag that percent-encodes its values.
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

let asking = false;
let declined = false;

export async function askForKey(reason) {
  if (asking) return;
  asking = true;
  const dialog = document.querySelector('#key');
  const input = dialog.querySelector('input');
  dialog.querySelector('#key-reason').textContent = reason;
  declined = !await ask(dialog);
  if (!declined) {
    sessionStorage.setItem(keyName, input.value.trim());
    dispatchEvent(new Event('keychange'));
  }
  input.value = '';
  asking = false;
}

export async function request(url, { headers = {}, ...init } = {}) {
  const key = sessionStorage.getItem(keyName);
  if (key) headers.Authorization = `Bearer ${key}`;
  let response;
  try {
    response = await fetch(url, { ...init, headers, cache: 'no-store' });
  } catch (err) {
    if (err.name === 'AbortError') throw err;
    if (err.name === 'TimeoutError') throw new Error('The gateway did not answer in time.');
    throw Object.assign(new Error(init.method ? 'Lost the gateway. The request may have been applied.' : 'Lost the gateway.'), { lost: true });
  }
  if (response.ok) return response;
  if (response.status === 401 && !declined && key === sessionStorage.getItem(keyName)) {
    askForKey(key ? 'The gateway did not accept that key.' : 'This gateway needs a key with the scope admin.');
  }
  const problem = await response.json().catch(() => ({}));
  const message = `${response.status} ${problem.code ?? response.statusText}: ${(problem.detail ?? 'no details').replace(/\.$/, '')}.`;
  throw Object.assign(new Error(message), { status: response.status, code: problem.code });
}

export const get = async (url, signal) => (await request(url, { signal })).json();
export const post = (url) => request(url, { method: 'POST' });
export const postJSON = (url, body, headers) => request(url, { method: 'POST', body, headers: { 'Content-Type': 'application/json', ...headers } });
export const remove = (url) => request(url, { method: 'DELETE' });

// parseExact keeps each number's digits, for an int64 does not fit a double.
export const parseExact = (text) => JSON.parse(text, (_, value, context) =>
  (typeof value === 'number' && context ? JSON.rawJSON(context.source) : value));
export const pretty = (value) => JSON.stringify(value, null, 2);
export const getExact = async (url, signal) => parseExact(await (await request(url, { signal })).text());

const troubles = new Map();

function report(source, message) {
  if (message) troubles.set(source, message);
  else troubles.delete(source);
  const [first] = troubles.values();
  const banner = document.querySelector('#trouble');
  const text = first ? `${first} What is shown may be out of date. Trying again.` : '';
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !first;
  document.querySelector('main').classList.toggle('stale', Boolean(first));
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// poll runs step until signal aborts, one run at a time, and not in a hidden tab. It returns the line that
// says why the last run failed, which goes above what step draws. A lost gateway is the banner's to tell.
export function poll(signal, everyMs, step) {
  const line = el('p', { class: 'bad outdated', role: 'alert' });
  const say = (text) => {
    if (line.textContent !== text) line.textContent = text;
  };
  async function once() {
    try {
      await step(AbortSignal.any([signal, AbortSignal.timeout(pollTimeoutMs)]));
      report(step);
      say('');
    } catch (err) {
      if (signal.aborted) return 0;
      report(step, err.lost && err.message);
      say(err.lost ? '' : err.message);
      if (err.status === 401 || err.status === 403) return refusedPauseMs;
    }
    return everyMs;
  }
  signal.addEventListener('abort', () => report(step));
  (async () => {
    while (!signal.aborted) await sleep(document.hidden ? 500 : await once());
  })();
  return line;
}
