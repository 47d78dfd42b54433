// The consumers of change feeds, and what an operator can do to them.
import { get, path, poll, post, remove } from './api.js';
import { bytes, card, confirmed, el, problemLine, quiet, show, table } from './dom.js';

const tones = { lapsed: 'bad', failing: 'bad', paused: 'warn', starting: 'warn', snapshot: 'warn', live: 'good' };

export function consumers(signal) {
  const [box, problem] = [el('div', { id: 'consumers' }), problemLine()];

  function actions({ name, status, hosts, unhosted }) {
    const url = path`v1/cluster/consumers/${name}`;
    const button = (verb, consequence, act) => confirmed({
      verb, subject: name, key: `${verb} ${name}`, consequence, problem, act: () => act().then(() => refresh(signal)),
    });
    const dropped = hosts.length ? `It stops taking ${unhosted.join(', ')}, and keeps its other types.` : 'The changes that are kept for it are dropped.';
    return el('div', { class: 'row' },
      status === 'paused'
        ? button('Resume', 'It gets the changes that were kept for it, or a snapshot if it has lapsed.', () => post(`${url}/resume`))
        : button('Pause', 'It gets no more batches. Its changes are kept up to the retention, and then it lapses.', () => post(`${url}/pause`)),
      button('Restart', 'It gets a snapshot of every shard, in place of the changes that are kept for it.', () => post(`${url}/restart`)),
      ...(unhosted.length ? [button('Delete', `${dropped} What it has written elsewhere stays.`, () => remove(url))] : []));
  }

  const row = (c) => [
    el('div', { class: 'words' }, c.name), el('div', { class: 'words' }, c.types.join(', ')),
    el('div', { class: 'words' }, el('div', { class: tones[c.status] ?? 'bad' }, c.status), el('div', { class: 'quiet' }, c.error)),
    c.behind.toLocaleString(), bytes(c.kept_bytes),
    el('span', { class: 'progress' }, el('progress', { max: c.shards, value: c.shards_live, 'aria-hidden': 'true' }), `${c.shards_live} of ${c.shards}`),
    c.hosts.length, actions(c),
  ];

  async function refresh(limit) {
    const list = (await get('v1/cluster/consumers', limit)).consumers;
    show(box, table(['Name', 'Types', 'Status', 'Behind', 'Kept', 'Live shards', 'Hosts', 'Actions'], list.map(row), 'No worker has declared a consumer of the change feed.'));
  }

  return [card('Consumers', poll(signal, 2000, refresh), box, problem)];
}
