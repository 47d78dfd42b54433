// Dead letters, with retry and discard.
import { get, getExact, path, poll, post } from './api.js';
import { address, card, confirmed, el, field, options, problemLine, quiet, show, table, time } from './dom.js';
import { pager, query } from './pager.js';

export function deadLetters(signal) {
  const problem = problemLine();
  const type = el('select', { onchange: () => list.open() });
  const action = (letter, verb, consequence) => confirmed({
    verb, subject: `${letter.method} to ${letter.to.type}`, key: `${verb} ${letter.id}`, consequence, problem,
    act: async () => {
      await post(path`v1/cluster/dead-letters/${letter.id}/${verb.toLowerCase()}`);
      await list.reload();
    },
  });
  const list = pager(async (cursor) => {
    const page = await getExact(`v1/cluster/dead-letters?${query({ type: type.value, cursor })}`, signal);
    return { items: page.dead_letters, cursor: page.cursor };
  }, (letters) => table(['Died', 'From', 'To', 'Message', 'Cause', 'Failures', ''], letters.map((d) => [
    time(d.died_at), address(d.from), address(d.to), el('code', {}, `${d.method} ${JSON.stringify(d.input)}`),
    el('div', {}, el('div', { class: 'bad' }, d.cause.code, 'step' in d.cause ? ` at step ${JSON.stringify(d.cause.step)}` : ''), quiet(d.cause.detail)), JSON.stringify(d.failures),
    el('div', { class: 'row end' }, d.replied ? quiet('Its sender was told') : action(d, 'Retry', 'It is delivered again.'), action(d, 'Discard', 'It is deleted and never delivered.')),
  ]), 'No dead letters.'));

  poll(signal, 2000, async (limit) => {
    const { types } = await get('v1/cluster/types', limit);
    const chosen = type.value;
    show(type, el('option', { value: '' }, 'All'), ...options(types.map((t) => t.name)));
    type.value = chosen;
  });
  list.open();
  return [card('Dead letters',
    el('div', { class: 'row' }, el('div', {}, field('Type', type)), el('p', {}, el('button', { onclick: () => list.open() }, 'Refresh'))),
    problem, list.node)];
}
