// The overview: what needs attention, charts, shards, members, indexes, singletons, routers and pressure.
import { get, path, poll, post } from './api.js';
import { attention } from './attention.js';
import { charts } from './charts.js';
import { address, card, confirmed, el, problemLine, quiet, show, table } from './dom.js';
import { indexes } from './indexes.js';
import { learn, owner } from './owners.js';
import { pausedMark } from './pause.js';
import { pressure } from './pressure.js';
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

function routers({ services, processes }, { webhooks }) {
  const sum = (name) => processes.reduce((n, p) => n + p.routers[name], 0);
  return [
    table(['Service', 'Strategy', 'Routees'], services.map((s) => [s.name, s.strategy, s.routees.length]), 'No services.'),
    ...webhooks.length ? [table(['Webhook', 'Limit a second', 'Workers'], webhooks.map((w) => [w.name, w.per_second, w.hosts.length]))] : [],
    el('p', { class: 'quiet' }, `${sum('routed_messages')} routed, ${sum('unavailable_selections')} found no routee`),
  ];
}

export function overview(signal) {
  const [members, singletons, services] = ['members', 'singletons', 'services'].map((id) => el('div', { id }));
  const [problem, count, maps, calls] = [problemLine(), quiet(''), shardMaps(), charts()];
  members.onmouseover = (e) => maps.pick(e.target.closest('tr')?.querySelector('[data-uid]')?.dataset.uid);
  members.onmouseleave = () => maps.pick();
  members.addEventListener('focusin', (e) => e.target.matches(':focus-visible') && members.onmouseover(e));
  members.addEventListener('focusout', members.onmouseleave);
  let types = [];
  // Owners are drawn once their names and colours have been asked for.
  const { promise: named, resolve: onNamed } = Promise.withResolvers();

  async function readMembers(limit) {
    const all = (await get('v1/cluster/members', limit).finally(() => setTimeout(onNamed))).members;
    all.sort((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }) || a.uid.localeCompare(b.uid));
    learn(all);
    count.textContent = all.length;
    show(members, memberTable(all, problem));
  }
  async function readShards(limit) {
    ({ types } = await get('v1/cluster/types', limit));
    const tables = await Promise.all(types.filter((type) => type.shape === 'sharded').map(async (type) =>
      [type, (await get(path`v1/cluster/types/${type.name}/shards`, limit)).shards]));
    await named;
    maps.update(tables);
  }
  async function readSingletons(limit) {
    const [list] = await Promise.all([get('v1/cluster/singletons', limit), named]);
    show(singletons, table(['Name', 'Owner'], list.singletons.map((one) => [
      el('span', {}, address({ type: one.name }), pausedMark(types.find((t) => t.name === one.name)?.paused)), owner(one.owner),
    ]), 'No singletons.'));
  }
  async function readRouters(limit) {
    show(services, ...routers(...await Promise.all(['services', 'webhooks'].map((what) => get(`v1/cluster/${what}`, limit)))));
  }

  // Each part is read apart, so that one that fails, or waits for a dead worker, holds up no other.
  const parts = {
    shards: card('Shards', poll(signal, 1000, readShards), maps.node),
    members: card(el('span', {}, 'Members ', count), poll(signal, 1000, readMembers), problem, members),
    indexes: indexes(signal),
  };
  return [
    attention(signal, parts), poll(signal, 2000, async (limit) => calls.update(await get('v1/cluster/calls', limit))), calls.node,
    parts.shards, parts.members, parts.indexes,
    el('div', { class: 'split' },
      el('div', { class: 'stack' }, card('Singletons', poll(signal, 2000, readSingletons), singletons), card('Routers', poll(signal, 2000, readRouters), services)),
      pressure(signal, named)),
  ];
}
