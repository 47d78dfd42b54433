// The entities that transactions hold, longest first.
import { get, poll } from './api.js';
import { address, card, el, quiet, show, table, time } from './dom.js';

export function held(signal) {
  const box = el('div', { id: 'held' });
  // Seldom, since the gateway reads every shard for it.
  const failure = poll(signal, 5000, async (limit) => {
    const list = await get('v1/cluster/held?limit=20', limit);
    const rows = list.held.map((h) => [address(h), time(h.since), `${(h.age_ms / 1000).toFixed(1)} s`, address(h.waits_for)]);
    const more = list.total - rows.length;
    show(box, table(['Entity', 'Held since', 'For', 'Waits for'], rows, 'No entity is held.'), more ? quiet(`And ${more} more.`) : '');
  });
  return card('Held by transactions', failure, box);
}
