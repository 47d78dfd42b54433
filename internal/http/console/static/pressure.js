// How busy the workers' dispatchers and pools are. The idle ones are folded away.
import { get, poll } from './api.js';
import { card, el, show, table } from './dom.js';
import { nameOf, owner } from './owners.js';

const tones = { overloaded: 'bad', saturated: 'warn', healthy: 'good' };

// pressureTable puts the worst first, since the table may be long.
function pressureTable(all, whenEmpty) {
  const rank = (p) => Object.keys(tones).indexOf(p.health);
  const byName = (a, b) => nameOf(a.uid).localeCompare(nameOf(b.uid), 'en', { numeric: true });
  const of = (n, limit) => (limit ? `${n} of ${limit}` : n ?? '');
  return table(['Member', 'Dispatcher or pool', 'Health', 'Running', 'Queued', 'Rejected'], all.sort((a, b) => rank(a) - rank(b) || byName(a, b)).map((p) => [
    owner(p.uid), p.name, el('span', { class: tones[p.health] ?? 'bad' }, p.health),
    of(p.running, p.concurrency), of(p.queued, p.queue_limit), p.rejected ?? '',
  ]), whenEmpty);
}

// named resolves once the members' names have been asked for.
export function pressure(signal, named) {
  const [busy, idle, count] = [el('div', { id: 'pressure' }), el('div', { id: 'idle' }), el('summary', { class: 'quiet' })];
  const fold = el('details', { hidden: '' }, count, idle);
  const key = (p) => `${p.uid} ${p.name}`;
  let started = new Map();

  const failure = poll(signal, 2000, async (limit) => {
    const [{ workers }] = await Promise.all([get('v1/cluster/dispatchers', limit), named]);
    const all = workers.flatMap((w) => (w.answered
      ? [...w.dispatchers, ...w.pools.map((p) => ({ ...p, name: `pool ${p.service}/${p.name}` }))].map((p) => ({ ...p, uid: w.uid }))
      : [{ uid: w.uid, name: '', health: 'no answer' }]));
    // Short handlers are seldom caught running, so one that has started any since the last reading is not idle.
    // The dispatcher control has the worker's own loops, which always run.
    const isIdle = (p) => p.health === 'healthy' && !p.queued && (p.name === 'control' || (!p.running && p.started === (started.get(key(p)) ?? p.started)));
    const resting = all.filter(isIdle);
    show(busy, pressureTable(all.filter((p) => !isIdle(p)), all.length ? 'Every dispatcher and pool is idle.' : 'No worker has joined.'));
    show(idle, pressureTable(resting, ''));
    count.textContent = `${resting.length} idle`;
    fold.hidden = !resting.length;
    started = new Map(all.map((p) => [key(p), p.started]));
  });
  return card('Pressure', failure, busy, fold);
}
