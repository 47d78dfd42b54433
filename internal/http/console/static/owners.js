// Each member keeps its colour for as long as it is listed.
import { counted, el, quiet } from './dom.js';

const known = new Map(); // by UID: { name, slot }

export function learn(members) {
  const listed = new Set(members.map((m) => m.uid));
  for (const uid of known.keys()) if (!listed.has(uid)) known.delete(uid);
  const taken = new Set([...known.values()].map((m) => m.slot));
  let slot = 0;
  for (const { uid, name } of members.filter((m) => !known.has(m.uid))) {
    while (taken.has(slot)) slot++;
    known.set(uid, { name, slot: slot++ });
  }
}

export const nameOf = (uid) => known.get(uid)?.name ?? uid;

// paint steps by the golden ratio, which keeps any number of hues far apart. It leaves out the reds, which mean trouble.
export function paint(node, uid) {
  const slot = known.get(uid)?.slot;
  const colour = slot === undefined ? 'gray' : `oklch(${[0.66, 0.72, 0.78, 0.58][slot % 4]} 0.11 ${80 + (175 + slot * 142.1) % 230})`;
  node.style.setProperty('--owner', uid ? colour : '');
  return node;
}

// unanswered says whose part of a list is missing.
export const unanswered = (uids) => el('p', { class: 'warn' }, uids.length ? `This list is not whole: ${counted(uids.length, 'worker')} did not answer.` : '');

export const owner = (uid) =>
  (uid ? el('span', { title: uid }, paint(el('i', { class: 'swatch' }), uid), nameOf(uid)) : quiet('nobody'));
