// The hottest entities, and what fills Redis.
import { get, poll } from './api.js';
import { address, attempt, button, bytes, card, el, problemLine, quiet, show, singly, table, time, toolCard } from './dom.js';
import { unanswered } from './owners.js';

const rate = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });

// ranking takes [name, amount] pairs, the largest first.
const ranking = (heads, rows, format, whenEmpty) => el('div', { class: 'ranking' }, table([...heads, ''], rows.map(([name, amount]) =>
  [name, format(amount), el('progress', { max: rows[0][1] || 1, value: amount, 'aria-hidden': 'true' })]), whenEmpty));

function hot(signal) {
  const box = el('div', { id: 'hot' });
  const failure = poll(signal, 3000, async (limit) => {
    const list = await get('v1/cluster/hot?limit=10', limit);
    show(box, unanswered(list.unanswered), ranking(['Entity', 'Calls a second'], list.entities.map((e) => [address(e), e.calls_per_second]),
      rate.format, 'No entity was called in the last few seconds.'));
  });
  return card('Hottest entities', failure, box);
}

function breakdown(m) {
  const size = (n) => `${m.sampled ? '≈\u00a0' : ''}${bytes(n)}`;
  const largestFirst = (pairs) => pairs.map(([kind, n]) => [kind.replaceAll('_', ' '), n]).sort((a, b) => b[1] - a[1]);
  const kinds = new Map();
  for (const [kind, n] of m.types.flatMap((t) => Object.entries(t.kinds))) kinds.set(kind, (kinds.get(kind) ?? 0) + n);
  const typeName = (t) => el('div', {}, address({ type: t.type }),
    el('div', { class: 'quiet' }, largestFirst(Object.entries(t.kinds)).slice(0, 3).map(([kind, n]) => `${kind.replaceAll(' ', '\u00a0')}\u00a0${bytes(n)}`).join(', ')));
  const part = (id, title, head, rows) => el('div', { id }, el('h3', {}, title), ranking([head, 'Size'], rows, size, 'None was found.'));
  const used = m.redis_used_bytes && ` Redis itself uses ${bytes(m.redis_used_bytes)}${m.redis_max_bytes ? ` of ${bytes(m.redis_max_bytes)}` : ''}.`;
  return [
    el('p', {}, el('strong', {}, m.sampled ? 'Sampled.' : 'Exact.'),
      m.sampled ? ` ${m.whole_shards} of ${m.shards} shards were read to their end, so the sizes are estimates and a large entity may be missing.` : ' Every shard was read.',
      quiet(` Names and values take ${size(m.types.reduce((n, t) => n + t.bytes, 0))}.${used || ''} Measured ${time(m.measured_at)}.`)),
    el('div', { class: 'halves' },
      part('by-type', 'By type', 'Type', m.types.filter((t) => t.bytes).map((t) => [typeName(t), t.bytes])),
      part('by-kind', 'By kind', 'Kind', largestFirst([...kinds]))),
    part('largest', 'Largest entities', 'Entity', m.largest.map((e) => [address(e), e.bytes])),
  ];
}

// The memory is not polled, since each reading scans Redis.
function memory(signal) {
  const [box, problem] = [el('div', { id: 'memory' }), problemLine()];
  const measure = singly(() => attempt(problem, async () => {
    box.replaceChildren(quiet('Measuring…'));
    const measured = await get('v1/cluster/memory?limit=10', signal).finally(() => box.replaceChildren());
    box.replaceChildren(...breakdown(measured));
  }));
  measure();
  return toolCard('Memory in Redis', [button('Measure again', measure)], problem, box);
}

export const top = (signal) => [hot(signal), memory(signal)];
