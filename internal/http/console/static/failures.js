// The recent failures of handlers, with the errors that their callers did not get.
import { get } from './api.js';
import { card, el, facts, field, form, link, table, textInput } from './dom.js';
import { fault, moment, route } from './faults.js';
import { unanswered } from './owners.js';
import { pager, query } from './pager.js';

const limit = 100;

function sender(name) {
  const [, type, id] = name.match(/^([^/]*)\/?(.*)$/s);
  return { type, id };
}

const row = (f) => [
  moment(f.at),
  facts({ ...route({ ...f, from: f.sender && sender(f.sender) }), Caller: f.caller }),
  fault({ code: f.code, error: f.error, tries: `attempt ${f.attempt}`, worker: f.worker, trace: f.trace_id }),
];

export function failures(signal, params) {
  const [type, missing] = [textInput('type', params.get('type')), el('div')];
  const list = pager(async () => {
    const found = await get(`v1/cluster/failures?${query({ type: type.value.trim(), limit })}`, signal);
    missing.replaceChildren(unanswered(found.unanswered));
    return { items: found.failures };
  }, (items) => el('div', { class: 'records', id: 'failures' }, table(['Failed', 'Message', 'Error'], items.map(row), 'No handler has failed in the last hour.')));
  function apply() {
    history.replaceState(null, '', link('failures', query({ type: type.value.trim() })));
    list.open();
  }
  list.open();
  return [card('Recent failures',
    el('p', { class: 'quiet' }, `Each live worker remembers the last 8 of each method and code for an hour. At most the latest ${limit} are shown.`),
    form({ class: 'row' }, apply, el('div', {}, field('Type or service', type)), el('button', {}, 'Refresh')), missing, list.node)];
}
