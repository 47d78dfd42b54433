// Messages that have not run, with the way to give one up.
import { get, path, remove } from './api.js';
import { card, confirmed, counted, el, facts, field, form, link, options, pathOf, problemLine, quiet, table, textInput } from './dom.js';
import { moment, route } from './faults.js';
import { held } from './held.js';
import { pager, query } from './pager.js';

const leastMessages = 20;
const reasons = {
  queued: ['', 'It waits for its turn, or is running.'],
  retrying: ['warn', 'It has been tried, and will be again.'],
  no_type: ['bad', 'No live worker hosts the receiver.'],
  no_method: ['bad', 'No live worker has this method.'],
};

function why(m, withDelayed) {
  let [word, tone, meaning] = [m.reason, ...reasons[m.reason] ?? ['', '']];
  if (word === 'queued' && withDelayed && Date.parse(m.since) > Date.now()) [word, meaning] = ['delayed', 'It is not due yet.'];
  else if (m.paused && tone !== 'bad') [word, tone, meaning] = ['paused', 'warn', 'It waits until the type of its sender or receiver is resumed.'];
  return el('div', {}, el('div', { class: tone }, word), quiet(meaning),
    m.failures ? el('div', {}, el('a', { href: link('failures', { type: m.to.type }) }, counted(m.failures, 'failure'))) : '');
}

// messageList lists those that match filter(). It calls changed once one has been given up.
export function messageList(signal, { filter, whenEmpty, changed, self }) {
  const problem = problemLine();
  const giveUp = (m) => confirmed({
    verb: 'Give up', subject: `${m.method} to ${pathOf(m.to)}`, key: `Give up ${m.id}`, problem,
    consequence: 'It becomes a dead letter, unless it has taken effect. If it is a request, its sender is told, and it cannot be retried.',
    act: () => remove(path`v1/cluster/messages/${m.id}`).finally(changed),
  });
  const row = (m) => [
    moment(m.since), facts(route(m, self)),
    why(m, filter().delayed), giveUp(m),
  ];
  const list = pager(async (cursor) => {
    const page = await get(`v1/cluster/messages?${query({ ...filter(), cursor })}`, signal);
    return { items: page.messages, cursor: page.cursor };
  }, (items, more) => el('div', { class: 'records letters' }, table(['Due', 'Message', 'Reason', ''],
    items.toSorted((a, b) => Date.parse(a.since) - Date.parse(b.since)).map(row), more ? 'None so far. The next page looks further.' : whenEmpty)), leastMessages);
  return { ...list, node: el('div', {}, problem, list.node) };
}

export function messages(signal, params) {
  // The type is typed in, because a message can wait for one that the cluster has never had.
  const [type, id] = ['type', 'id'].map((name) => textInput(name, params.get(name)));
  const reason = el('select', { id: 'reason', onchange: apply }, el('option', { value: '' }, 'All'), ...options(Object.keys(reasons)));
  const delayed = el('input', { id: 'delayed', type: 'checkbox', onchange: apply });
  reason.value = params.get('reason') ?? '';
  delayed.checked = params.get('delayed') === 'true';
  const typed = () => ({ type: type.value.trim(), id: id.value, reason: reason.value, delayed: delayed.checked });
  let filter = typed();
  const list = messageList(signal, { filter: () => filter, whenEmpty: 'No waiting messages.', changed: () => list.reload() });
  function apply() {
    filter = typed();
    history.replaceState(null, '', link('messages', query(filter)));
    list.open();
  }
  list.open();
  return [card('Waiting messages',
    form({ class: 'row' }, apply, field('From or to type', type), field('From or to id', id), field('Reason', reason), el('button', {}, 'Refresh')),
    el('label', { class: 'check' }, delayed, 'Also the sends that are not due yet'), list.node), held(signal)];
}
