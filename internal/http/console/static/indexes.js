// The cluster's indexes with their builds, and the entries that one entity has in them.
import { get, poll } from './api.js';
import { card, el, json, link, quiet, show, table } from './dom.js';

const tones = { failing: 'bad', waiting: 'warn', building: 'warn', ready: 'good' };

// listCard is hidden while it has no rows and no failure, as it is for all who use no index.
function listCard(title, id, heads, row) {
  const box = el('div', { id });
  const node = card(title, box);
  node.className = 'unused';
  function update(items) {
    node.classList.toggle('unused', !items.length);
    show(box, table(heads, items.map(row), ''));
  }
  return { node, update };
}

function status(x) {
  const word = el('div', { class: tones[x.status] ?? 'bad' }, x.status);
  if (x.error) {
    const entity = el('a', { href: link('entities', { type: x.type, id: x.failed_id }), 'data-key': `${x.type} ${x.name} ${x.version}` }, x.failed_id);
    return el('div', {}, word, el('p', {}, entity, quiet(`: ${x.error}`)));
  }
  if (x.status === 'waiting') return el('div', {}, word, quiet('for workers that have it to take all shards'));
  return x.visited ? el('div', {}, word, quiet(`${x.visited} entities visited`)) : word;
}

export function indexes(signal) {
  const { node, update } = listCard('Indexes', 'indexes', ['Type', 'Name', 'Version', 'Key', 'Public', 'Entries', 'Whole shards', 'Status'], (x) => [
    x.type, x.name, x.version, el('code', {}, x.key), x.public ? 'yes' : 'no', x.entries,
    el('span', { class: 'progress' }, el('progress', { max: x.shards, value: x.whole_shards, 'aria-hidden': 'true' }), `${x.whole_shards} of ${x.shards}`),
    status(x),
  ]);
  const rank = (x) => Object.keys(tones).indexOf(x.status);
  // Seldom, since the gateway reads every shard of every index for it. The worst come first.
  node.firstChild.after(poll(signal, 5000, async (limit) => update((await get('v1/cluster/indexes', limit)).indexes.sort((a, b) => rank(a) - rank(b)))));
  return node;
}

export const indexEntries = () => listCard('Index entries', 'entries', ['Index', 'Version', 'Key', 'Value'], (e) =>
  [e.index, JSON.stringify(e.version), json(e.key), json(e.value)]);
