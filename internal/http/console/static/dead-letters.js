// Dead letters, with retry and discard of one or of all that match.
import { get, getExact, path, post } from './api.js';
import {
  attempt, button, card, confirm, confirmed, counted, el, facts, field, folded, form, link, pathOf, problemLine, quiet, singly, table, textInput,
} from './dom.js';
import { fault, moment, route } from './faults.js';
import { gather, pager, query } from './pager.js';

const pageLetters = 50;
// A confirmation counts about so many letters, and names the commonest few of their methods.
const [maxCounted, maxNamed] = [1000, 5];
const filters = { type: 'From type', id: 'From id', to: 'To type', to_id: 'To id', method: 'Method' };

// reader gives the load of a pager.
const reader = (read, params, signal) => async (cursor) => {
  const page = await read(`v1/cluster/dead-letters?${query({ ...params, cursor })}`, signal);
  return { items: page.dead_letters, cursor: page.cursor };
};

// letterList lists those that match filter() and that keep accepts. It calls changed once one has been dealt with.
export function letterList(signal, { filter, keep = () => true, whenEmpty, changed, self }) {
  const problem = problemLine();
  const action = (letter, verb, consequence) => confirmed({
    verb, subject: `${letter.method} to ${pathOf(letter.to)}`, key: `${verb} ${letter.id}`, consequence, problem,
    act: () => post(path`v1/cluster/dead-letters/${letter.id}/${verb.toLowerCase()}`).finally(changed),
  });
  const row = (d) => [
    moment(d.died_at),
    facts({ ...route(d, self), Input: el('div', { class: 'mono' }, folded(JSON.stringify(d.input ?? null), 80)) }),
    fault({
      code: `${d.cause.code}${'step' in d.cause ? ` at step ${JSON.stringify(d.cause.step)}` : ''}`, error: d.cause.detail,
      tries: counted(Number(JSON.stringify(d.attempts)), 'attempt'), worker: d.worker, trace: d.trace_id,
    }),
    el('div', { class: 'row' }, d.replied ? quiet('Its sender was told') : action(d, 'Retry', 'It is delivered again.'), action(d, 'Discard', 'It is deleted and never delivered.')),
  ];
  const list = pager(async (cursor) => {
    const page = await reader(getExact, { ...filter(), limit: pageLetters }, signal)(cursor);
    return { ...page, items: page.items.filter(keep) };
  }, (letters, more) => el('div', { class: 'records letters' },
    table(['Died', 'Message', 'Error', ''], letters.map(row), more ? 'None so far. The next page looks further.' : whenEmpty())));
  return { ...list, node: el('div', {}, problem, list.node) };
}

// question says what a filter matches, of which found has the newest.
function question(verb, filter, found) {
  const named = Object.entries(filters).filter(([name]) => filter[name]).map(([name, label]) => [label, el('code', {}, filter[name])]);
  const groups = [...Map.groupBy(found.items, (d) => `${d.method} from ${d.from.type} to ${d.to.type}`)].sort((a, b) => b[1].length - a[1].length);
  const replied = found.items.filter((d) => d.replied).length;
  return {
    verb, subject: `${found.cursor ? 'at least ' : ''}${counted(found.items.length, 'dead letter')}`,
    consequence: [
      named.length ? facts(Object.fromEntries(named)) : 'There is no filter, so these are all of the cluster.',
      el('ul', {}, ...groups.slice(0, maxNamed).map(([what, some]) => el('li', { class: 'lines' }, `${some.length} × ${what}`)),
        groups.length > maxNamed ? el('li', {}, `and ${counted(groups.length - maxNamed, 'other kind')}`) : ''),
      verb === 'Retry' ? `They are delivered again, the oldest first.${replied ? ` ${replied} will stay, since their senders were told.` : ''}`
        : 'They are deleted and never delivered. This cannot be undone.',
    ],
  };
}

// settle retries or discards all that match, and says on the line report how far it has got.
async function settle(signal, verb, filter, report) {
  report.textContent = 'Counting…';
  const found = await gather(reader(get, { ...filter, limit: maxCounted }, signal), '', maxCounted).finally(() => { report.textContent = ''; });
  if (!found.items.length && !found.cursor) {
    report.textContent = 'No dead letter matches.';
    return;
  }
  if (!await confirm(question(verb, filter, found))) return;
  // What has died since the count was not confirmed. The newest letter's time is by the cluster's clock, not the browser's.
  let before = found.items.length ? new Date(Date.parse(found.items[0].died_at) + 1).toISOString() : '';
  let total = 0;
  let last;
  report.textContent = 'Working…';
  do {
    signal.throwIfAborted();
    const url = `v1/cluster/dead-letters/${verb.toLowerCase()}?${query({ ...filter, all: !Object.values(filter).some(Boolean), before })}`;
    last = await (await post(url).catch((err) => {
      if (!total) report.textContent = '';
      throw err;
    })).json();
    ({ before } = last);
    total += last.done;
    report.textContent = `${verb === 'Retry' ? 'Retried' : 'Discarded'} ${counted(total, 'dead letter')}${last.more ? ' so far' : ''}.`;
  } while (last.more && last.done);
  if (last.replied) report.append(` ${last.replied} cannot be retried, since their senders were told.`);
  if (last.error) throw new Error(`Some are left: ${last.error}`);
  if (last.more) throw new Error('Some may be left, and the gateway did not reach them in time. Narrow the filter by the sender’s type.');
}

export function deadLetters(signal, params) {
  const [report, problem] = [el('p', { id: 'report', role: 'status' }), problemLine()];
  const inputs = Object.keys(filters).map((name) => textInput(name, params.get(name)));
  // An id may begin or end with a space.
  const typed = () => Object.fromEntries(inputs.map(({ id, value }) => [id, id.endsWith('id') ? value : value.trim()]));
  let filter = typed();
  const list = letterList(signal, {
    filter: () => filter, changed: () => list.reload(), whenEmpty: () => (query(filter).size ? 'No dead letters match.' : 'No dead letters.'),
  });
  function apply() {
    filter = typed();
    history.replaceState(null, '', link('dead-letters', query(filter)));
    report.textContent = '';
    problem.textContent = '';
    list.open();
  }
  // The filter is applied first, so that the form, the list and the action agree.
  const inBulk = singly(async (verb) => {
    apply();
    await attempt(problem, () => settle(signal, verb, filter, report));
    list.open();
  });
  list.open();
  return [card('Dead letters',
    form({ class: 'row' }, apply, ...inputs.map((input) => field(filters[input.id], input)), el('button', {}, 'Refresh')),
    el('p', { class: 'row', id: 'bulk' }, ...['Retry', 'Discard'].map((verb) => button(`${verb} all that match`, () => inBulk(verb)))),
    report, problem, list.node)];
}
