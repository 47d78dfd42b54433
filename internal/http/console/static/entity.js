// One entity or singleton: what is stored of it, what it has sent, and what an operator can do to it.
import { getExact, path, poll, post, pretty } from './api.js';
import { caller } from './caller.js';
import { letterList } from './dead-letters.js';
import { button, card, confirmed, duration, el, pathOf, problemLine, quiet, runLink, show, table, time, toolCard } from './dom.js';
import { erase } from './erase.js';
import { events } from './events.js';
import { indexEntries } from './indexes.js';
import { messageList } from './messages.js';
import { owner } from './owners.js';
import { repair } from './repair.js';
import { tables } from './tables.js';

// targetOf gives the entity's names and URLs. changed is called after each action on it.
function targetOf(type, id, changed) {
  const single = type.shape === 'singleton';
  // The id goes in the query string, because a proxy may rewrite a path.
  const below = (base) => (route, query) => {
    const parameters = new URLSearchParams(query);
    if (!single) parameters.append('_id', id);
    return `${base}${route}?${parameters}`;
  };
  return {
    type: type.name, id, name: pathOf({ type: type.name, id }), changed,
    publicURL: below(single ? path`v1/singletons/${type.name}` : path`v1/entities/${type.name}/-`),
    adminURL: below(single ? path`v1/cluster/singletons/${type.name}` : path`v1/cluster/types/${type.name}/entities/-`),
  };
}

// timers gives the table of an entity's timers, with a button to fire each if it may.
function timers(target, mayFire) {
  const [box, report, problem] = [el('div', { id: 'timers' }), el('p', { class: 'good', role: 'status' }), problemLine()];
  const repeats = (t) => t.cron ?? (t.every_ms ? `every ${duration(Number(pretty(t.every_ms)))}` : 'no');
  const fire = (t) => confirmed({
    verb: 'Fire', subject: `the timer ${t.name}`, key: `Fire ${t.name}`, problem,
    consequence: `It runs ${t.method} now, in place of its tick of ${time(t.due_at)}. If that fails, the timer stays as it is.`,
    act: async () => {
      report.textContent = '';
      // If that tick has run while the question was open, the one after it would be fired.
      const now = (await getExact(target.adminURL(''))).timers.find((other) => other.name === t.name);
      if (!now || time(now.due_at) !== time(t.due_at)) throw new Error(`The timer ${t.name} has run or changed meanwhile, and was not fired.`);
      await post(target.adminURL('/fire', { timer: t.name })).finally(target.changed);
      report.textContent = `The timer ${t.name} has run.`;
    },
  });
  const row = (t) => [
    el('div', { class: 'words' }, t.name), el('div', { class: 'mono words' }, `${t.method} ${JSON.stringify(t.input)}`), time(t.due_at), repeats(t), pretty(t.failures),
    el('div', { class: 'row end' }, mayFire ? fire(t) : ''),
  ];
  const update = (all) => show(box, ...all ? [el('h3', {}, 'Timers'), table(['Name', 'Message', 'Due', 'Repeats', 'Failures', ''], all.map(row), 'None.')] : []);
  return { node: el('div', {}, box, problem, report), update, clear: () => report.replaceChildren() };
}

// mail lists the messages and dead letters from and to the entity. They are not polled, since finding them is a scan.
function mail(signal, { type, id, name: self, changed }) {
  const pending = messageList(signal, { filter: () => ({ type, id, delayed: true }), whenEmpty: 'None.', changed, self });
  const sent = letterList(signal, { filter: () => ({ type, id }), whenEmpty: () => 'None.', changed, self });
  const received = letterList(signal, {
    filter: () => ({ to: type, to_id: id }), keep: (d) => pathOf(d.from) !== self, whenEmpty: () => 'None.', changed, self,
  });
  const read = () => [pending, sent, received].forEach((list) => list.open());
  const part = (name, title, list) => el('div', { id: name }, el('h3', {}, title), list.node);
  read();
  return {
    node: toolCard('Messages', [button('Refresh', read)],
      part('pending', 'Pending, from it or to it', pending), part('sent', 'Its dead letters', sent), part('received', 'Dead letters of others for it', received)),
    read,
  };
}

// erased is called once the entity has been.
export function entity(signal, type, id, erased) {
  const [, workflow] = type.name.match(/^(?:workflow|schedule)\.(.*)/) ?? [];
  const isRun = type.name.startsWith('workflow.');
  const target = targetOf(type, type.shape === 'singleton' ? '' : id, () => {
    letters.read();
    read(signal).catch(() => {}); // the next poll reports it
  });
  const [box, rows, entries] = [el('div'), tables(signal, target.adminURL), indexEntries()];
  const [ticks, editor, letters] = [timers(target, !isRun), repair(target), mail(signal, target)];
  const mend = el('button', { id: 'mend', hidden: '' }, 'Repair');
  let latest = 0;

  async function read(limit) {
    const mine = ++latest;
    let [e, absence] = [];
    try {
      e = await getExact(target.adminURL(''), limit);
    } catch (err) {
      if (err.status !== 404 && err.status !== 400) throw err;
      absence = err.code === 'not_found' ? 'Nothing is stored under this id.' : err.message;
    }
    if (mine !== latest) return;
    show(box, ...e ? [
      table(['Owner', 'Shard', 'Version', 'Expires'], [[owner(e.owner), pretty(e.shard), e.version, e.expires_at ? time(e.expires_at) : 'never']]),
      el('h3', {}, 'State'), el('pre', { id: 'state' }, pretty(e.state)),
    ] : [quiet(absence)]);
    mend.hidden = !e || isRun;
    mend.onclick = () => editor.open(e);
    ticks.update(e?.timers);
    rows.update(e?.tables ?? []);
    entries.update(e?.index_entries ?? []);
  }

  const reach = workflow
    ? [card('Workflow', runLink(`${workflow}/${target.id}`, `This is a part of the workflow ${workflow}.`))]
    : [caller(signal, target, type.methods), events(signal, target.publicURL('/_events'))];
  return [
    toolCard(target.id ? `${type.name} / ${id}` : type.name, [mend], poll(signal, 1000, read), box, editor.node, ticks.node),
    rows.node, entries.node, letters.node, ...reach, erase(target, () => [editor.close, ticks.clear, erased].forEach((f) => f())),
  ];
}
