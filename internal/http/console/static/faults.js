// The cells that waiting messages, dead letters and recent failures have in common.
import { address, el, facts, folded, pathOf, quiet } from './dom.js';

export function moment(text) {
  const at = new Date(text);
  return el('div', {}, el('div', {}, at.toLocaleTimeString()), quiet(at.toLocaleDateString()));
}

// route gives the facts of a message. self is the path of the entity whose page this is, if any.
export function route({ method, timer, from, to }, self) {
  const end = (a) => (pathOf(a) === self ? quiet('itself') : address(a));
  return { Method: el('code', {}, method), Timer: timer, From: !timer && from && end(from), To: end(to) };
}

// fault shows a handler's real error, and what finds it in the log.
export const fault = ({ code, error, tries, worker, trace }) => el('div', {},
  el('div', {}, el('span', { class: 'bad' }, code), quiet([tries && `, ${tries}`, worker && `, on ${worker}`].filter(Boolean).join(''))),
  folded(error), facts({ Trace: trace && el('code', {}, trace) }));
