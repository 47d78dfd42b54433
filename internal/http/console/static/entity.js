// One entity or singleton: what is stored of it, its tables and index entries, its methods and its events.
import { getExact, parseExact, path, poll, request } from './api.js';
import { attempt, card, el, field, options, problemLine, quiet, runLink, show, table, time } from './dom.js';
import { events } from './events.js';
import { indexEntries } from './indexes.js';
import { owner } from './owners.js';
import { tables } from './tables.js';

const pretty = (value) => JSON.stringify(value, null, 2);

function stored(e) {
  const repeats = (t) => t.cron ?? (t.every_ms ? `every ${pretty(t.every_ms)} ms` : 'no');
  return [
    table(['Owner', 'Shard', 'Version', 'Expires'], [[owner(e.owner), pretty(e.shard), e.version, e.expires_at ? time(e.expires_at) : 'never']]),
    el('h3', {}, 'State'), el('pre', { id: 'state' }, pretty(e.state)),
    el('h3', {}, 'Timers'),
    table(['Name', 'Message', 'Due', 'Repeats', 'Failures'], e.timers.map((t) =>
      [t.name, el('code', {}, `${t.method} ${JSON.stringify(t.input)}`), time(t.due_at), repeats(t), pretty(t.failures)]), 'None.'),
  ];
}

function caller(signal, type, url) {
  const methods = type.methods.filter((m) => m.public && ['command', 'query'].includes(m.kind));
  if (!methods.length) return card('Call a method', quiet('This type has no public method.'));
  const method = el('select', { id: 'method' }, ...options(methods.map((m) => m.name)));
  const input = el('textarea', { id: 'input', rows: 3, spellcheck: 'false' });
  const [result, problem] = [el('pre', { id: 'result', role: 'status' }), problemLine()];
  const isQuery = () => methods[method.selectedIndex].kind === 'query';
  method.onchange = () => { input.placeholder = isQuery() ? 'A query string, such as limit=10' : 'JSON, or nothing'; };
  method.onchange();

  let busy = false; // a second click must not run a command twice
  async function onsubmit(e) {
    e.preventDefault();
    if (busy) return;
    busy = true;
    result.textContent = '';
    await attempt(problem, async () => {
      const route = path`/${method.value}`;
      const response = await (isQuery()
        ? request(url(route, input.value.trim()), { signal })
        : request(url(route), { method: 'POST', body: input.value, headers: { 'Content-Type': 'application/json' } }));
      const text = await response.text();
      result.textContent = text ? pretty(parseExact(text)) : `${response.status}, with no result`;
    });
    busy = false;
  }
  return card('Call a method',
    el('form', { onsubmit }, field('Method', method), field('Input', input), el('button', { class: 'primary' }, 'Call')), problem, result);
}

export function entity(signal, type, id) {
  const single = type.shape === 'singleton';
  // The id goes in the query string, because a proxy may rewrite a path.
  function withID(route, query) {
    const parameters = new URLSearchParams(query);
    if (!single) parameters.append('_id', id);
    return `${route}?${parameters}`;
  }
  const base = single ? path`v1/singletons/${type.name}` : path`v1/entities/${type.name}/-`;
  const url = (route, query) => withID(base + route, query);
  const kept = single ? path`v1/cluster/singletons/${type.name}` : path`v1/cluster/types/${type.name}/entities/-`;
  const [box, rows, entries] = [el('div'), tables(signal, (route, query) => withID(kept + route, query)), indexEntries()];
  poll(signal, 1000, async (limit) => {
    let found;
    try {
      found = await getExact(withID(kept), limit);
      show(box, ...stored(found));
    } catch (err) {
      if (err.status !== 404 && err.status !== 400) throw err;
      show(box, quiet(err.status === 404 ? 'Nothing is stored yet.' : err.message));
    }
    rows.update(found?.tables ?? []);
    entries.update(found?.index_entries ?? []);
  });
  const [, workflow] = type.name.match(/^(?:workflow|schedule)\.(.*)/) ?? [];
  const reach = workflow
    ? [card('Workflow', runLink(`${workflow}/${single ? '' : id}`, `This is a part of the workflow ${workflow}.`))]
    : [caller(signal, type, url), events(signal, url('/_events'))];
  return [card(single ? type.name : `${type.name} / ${id}`, box), rows.node, entries.node, ...reach];
}
