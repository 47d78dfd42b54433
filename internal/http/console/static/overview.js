// The overview: charts, shards, members, indexes, singletons, routers and pressure.
import { get, path, poll, post } from './api.js';
import { charts } from './charts.js';
import { card, confirmed, el, link, problemLine, quiet, show, table } from './dom.js';
import { indexes } from './indexes.js';
import { learn, nameOf, owner } from './owners.js';
import { shardMaps } from './shards.js';

const consequences = {
  Drain: 'It hands its shards to the other members and takes none until it is resumed.',
  Resume: 'It takes shards again.',
  Down: 'It is put out of the cluster at once, and its calls in flight may fail. This cannot be undone.',
};

function status(m) {
  const notes = [m.status, !m.reachable && 'unreachable', m.drained && 'drained'].filter(Boolean).join(', ');
  return el('span', { class: notes === 'up' ? 'good' : m.reachable && m.status !== 'down' ? 'warn' : 'bad' }, notes);
}

function memberTable(members, problem) {
  const action = (m, verb, slot) => confirmed({
    verb, subject: m.name, key: `${slot} ${m.uid}`, consequence: consequences[verb], problem,
    act: () => post(path`v1/cluster/members/${m.uid}/${verb.toLowerCase()}`),
  });
  return table(['Member', 'Status', 'Address', 'Roles', 'Version', 'Shards', ''], members.map((m) => [
    owner(m.uid), status(m), m.address, m.roles.join(', ') || quiet('none'), m.version, m.shards,
    el('div', { class: 'row end', 'data-uid': m.uid },
      ...m.status === 'down' ? [] : [action(m, m.drained ? 'Resume' : 'Drain', 'drain'), action(m, 'Down', 'down')]),
  ]), 'No worker has joined.');
}

// pressureTable puts the worst first, since the table may be long.
function pressureTable(workers) {
  const tones = { overloaded: 'bad', saturated: 'warn', healthy: 'good' };
  const rank = (p) => Object.keys(tones).indexOf(p.health);
  const byName = (a, b) => nameOf(a.uid).localeCompare(nameOf(b.uid), 'en', { numeric: true });
  const all = workers.flatMap((w) => (w.answered
    ? [...w.dispatchers, ...w.pools.map((p) => ({ ...p, name: `pool ${p.service}/${p.name}` }))].map((p) => ({ ...p, uid: w.uid }))
    : [{ uid: w.uid, name: '', health: 'no answer' }]));
  const of = (n, limit) => (limit ? `${n} of ${limit}` : n ?? '');
  return table(['Member', 'Dispatcher or pool', 'Health', 'Running', 'Queued', 'Rejected'], all.sort((a, b) => rank(a) - rank(b) || byName(a, b)).map((p) => [
    owner(p.uid), p.name, el('span', { class: tones[p.health] ?? 'bad' }, p.health),
    of(p.running, p.concurrency), of(p.queued, p.queue_limit), p.rejected ?? '',
  ]), 'No worker has joined.');
}

function routers({ services, processes }, { webhooks }) {
  const sum = (name) => processes.reduce((n, p) => n + p.routers[name], 0);
  return [
    table(['Service', 'Strategy', 'Routees'], services.map((s) => [s.name, s.strategy, s.routees.length]), 'No services.'),
    ...webhooks.length ? [table(['Webhook', 'Limit a second', 'Workers'], webhooks.map((w) => [w.name, w.per_second, w.hosts.length]))] : [],
    el('p', { class: 'quiet' }, `${sum('routed_messages')} routed, ${sum('unavailable_selections')} found no routee`),
  ];
}

export function overview(signal) {
  const [members, singletons, services, pressure] = ['members', 'singletons', 'services', 'pressure'].map((id) => el('div', { id }));
  const [problem, count, maps, calls] = [problemLine(), quiet(''), shardMaps(), charts()];
  members.onmouseover = (e) => maps.pick(e.target.closest('tr')?.querySelector('[data-uid]')?.dataset.uid);
  members.onmouseleave = () => maps.pick();
  members.addEventListener('focusin', (e) => e.target.matches(':focus-visible') && members.onmouseover(e));
  members.addEventListener('focusout', members.onmouseleave);

  poll(signal, 1000, async (limit) => {
    const [m, t, s] = await Promise.all(['members', 'types', 'singletons'].map((what) => get(`v1/cluster/${what}`, limit)));
    const tables = await Promise.all(t.types.filter((type) => type.shape === 'sharded').map(async ({ name }) =>
      [name, (await get(path`v1/cluster/types/${name}/shards`, limit)).shards]));
    m.members.sort((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }) || a.uid.localeCompare(b.uid));
    learn(m.members);
    count.textContent = m.members.length;
    show(members, memberTable(m.members, problem));
    maps.update(tables);
    show(singletons, table(['Name', 'Owner'], s.singletons.map((one) =>
      [el('a', { href: link('entities', { type: one.name }), 'data-key': one.name }, one.name), owner(one.owner)]), 'No singletons.'));
  });
  // These ask every worker, so they go apart: a dead one must not hold up the map.
  poll(signal, 2000, async (limit) => calls.update(await get('v1/cluster/calls', limit)));
  poll(signal, 2000, async (limit) => {
    const [s, d, w] = await Promise.all(['services', 'dispatchers', 'webhooks'].map((what) => get(`v1/cluster/${what}`, limit)));
    show(services, ...routers(s, w));
    show(pressure, pressureTable(d.workers));
  });
  return [
    calls.node, card('Shards', maps.node), card(el('span', {}, 'Members ', count), problem, members), indexes(signal),
    el('div', { class: 'split' },
      el('div', { class: 'stack' }, card('Singletons', singletons), card('Routers', services)), card('Pressure', pressure)),
  ];
}
