// Messages that are due and have not run, with the way to give one up.
import { get, path, remove } from './api.js';
import { address, card, confirmed, el, field, options, problemLine, quiet, table, time } from './dom.js';
import { held } from './held.js';
import { pager, query } from './pager.js';

const reasons = {
  queued: ['', 'It waits for its turn, or is running.'],
  retrying: ['warn', 'It has been tried, and will be again.'],
  no_type: ['bad', 'No live worker hosts the receiver.'],
  no_method: ['bad', 'No live worker has this method.'],
};

export function messages(signal) {
  const problem = problemLine();
  // The type is typed in, because a message can wait for one that the cluster has never had.
  const [type, id] = ['type', 'id'].map((name) => el('input', { id: name, spellcheck: 'false', autocomplete: 'off' }));
  const reason = el('select', { id: 'reason', onchange: () => list.open() }, el('option', { value: '' }, 'All'), ...options(Object.keys(reasons)));
  const why = (m) => {
    const [tone, meaning] = reasons[m.reason] ?? ['', ''];
    return el('div', {}, el('div', { class: tone }, m.reason), quiet(meaning));
  };
  const giveUp = (m) => confirmed({
    verb: 'Give up', subject: `${m.method} to ${m.to.type}`, key: `Give up ${m.id}`, problem,
    consequence: 'It becomes a dead letter, unless it has taken effect. If it is a request, its sender is told, and it cannot be retried.',
    act: () => remove(path`v1/cluster/messages/${m.id}`).finally(list.reload),
  });
  const list = pager(async (cursor) => {
    const page = await get(`v1/cluster/messages?${query({ type: type.value.trim(), id: id.value, reason: reason.value, cursor })}`, signal);
    return { items: page.messages, cursor: page.cursor };
  }, (items, more) => table(['Due since', 'From', 'To', 'Method', 'Reason', 'Failures', ''], items.map((m) => [
    time(m.since), m.timer ? el('div', {}, quiet('timer '), el('code', {}, m.timer)) : address(m.from), address(m.to), el('code', {}, m.method),
    why(m), String(m.failures), el('div', { class: 'row end' }, giveUp(m)),
  ]), more ? 'None so far. The next page looks further.' : 'No waiting messages.'));

  const onsubmit = (e) => {
    e.preventDefault();
    list.open();
  };
  list.open();
  return [card('Waiting messages',
    el('form', { class: 'row', onsubmit },
      field('From or to type', type), field('From or to id', id), field('Reason', reason), el('p', {}, el('button', {}, 'Refresh'))),
    problem, list.node), held(signal)];
}
