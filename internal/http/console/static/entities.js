// Browsing entities by type and prefix.
import { get, path, poll } from './api.js';
import { card, el, field, link, options, quiet, show, table } from './dom.js';
import { entity } from './entity.js';
import { learn } from './owners.js';
import { pager, query } from './pager.js';

export function entities(signal, params) {
  const type = el('select', { id: 'type', onchange: () => browse() });
  const prefix = el('input', { id: 'prefix', spellcheck: 'false', autocomplete: 'off' });
  const detail = el('div', { class: 'stack' });
  let types = [];
  let closing;
  const chosen = () => types.find((t) => t.name === type.value);

  // The URL is replaced, not followed, so that the list and the focus stay.
  function inspect(id) {
    closing?.abort();
    closing = new AbortController();
    history.replaceState(null, '', link('entities', query({ type: type.value, id })));
    detail.replaceChildren(...id || chosen().shape === 'singleton'
      ? entity(AbortSignal.any([signal, closing.signal]), chosen(), id)
      : [card('Entity', quiet('Choose an id, or type one and open it.'))]);
  }

  const idLink = (id) => el('a', {
    href: link('entities', { type: type.value, id }),
    onclick: (e) => {
      if (e.ctrlKey || e.metaKey || e.shiftKey) return;
      e.preventDefault();
      inspect(id);
    },
  }, id);
  const list = pager(async (cursor) => {
    if (['singleton', 'local'].includes(chosen().shape)) return { items: [] };
    const page = await get(`${path`v1/cluster/types/${type.value}/entities`}?${query({ prefix: prefix.value, cursor })}`, signal);
    return { items: page.ids, cursor: page.cursor };
  }, (ids) => table(['Id'], ids.map((id) => [idLink(id)]), chosen().shape === 'singleton' ? 'A singleton has no ids.' : 'No stored ids.'));

  function browse(id) {
    list.open();
    inspect(id);
  }

  poll(signal, 2000, async (limit) => {
    const [t, m] = await Promise.all([get('v1/cluster/types', limit), get('v1/cluster/members', limit)]);
    const before = type.value;
    learn(m.members);
    types = t.types;
    show(type, ...options(types.map(({ name }) => name)));
    type.value = before || params.get('type');
    if (!types.length) show(detail, card('Entity', quiet('No worker has declared a type.')));
    else if (!chosen()) {
      type.selectedIndex = 0;
      browse();
    } else if (!before) browse(params.get('id'));
  });

  const onsubmit = (e) => {
    e.preventDefault();
    if (chosen()) list.open();
  };
  return [el('div', { class: 'split' },
    card('Entities', el('form', { onsubmit }, field('Type', type), field('Id or prefix', prefix), el('p', { class: 'row' },
      el('button', { class: 'primary' }, 'Search'),
      el('button', { type: 'button', onclick: () => chosen() && inspect(prefix.value) }, 'Open this id'))), list.node),
    detail)];
}
