// An entity's tables, with a page of the rows of one.
import { getExact, path } from './api.js';
import { card, el, field, json, options, quiet, show, table, time } from './dom.js';
import { pager, query } from './pager.js';

// tables gives a card that is hidden until update is given a table. url(route, query) leads below the stored entity.
export function tables(signal, url) {
  const open = () => list.open();
  const name = el('select', { id: 'table', onchange: open });
  const order = el('select', { id: 'order', onchange: open }, el('option', { value: 'asc' }, 'Ascending'), el('option', { value: 'desc' }, 'Descending'));
  const summary = el('div', { id: 'tables' });
  const list = pager(async (cursor) => {
    const page = await getExact(url(path`/tables/${name.value}`, query({ order: order.value, limit: 50, cursor })), signal);
    return { items: page.rows, cursor: page.cursor };
  }, (rows) => table(['Key', 'Value', 'Expires'], rows.map((r) =>
    [json(r.key), json(r.value), r.expires_at ? time(r.expires_at) : quiet('never')]), 'No rows.'));
  const node = card('Tables', summary, el('h3', {}, 'Rows'),
    el('div', { class: 'row' }, field('Table', name), field('Order', order), el('p', {}, el('button', { onclick: open }, 'Refresh'))),
    el('div', { id: 'rows' }, list.node));
  node.hidden = true;

  function update(all) {
    node.hidden = !all.length;
    show(summary, table(['Name', 'Key', 'Rows'], all.map((t) => [t.name, el('code', {}, t.key), JSON.stringify(t.rows)]), ''));
    const chosen = name.value;
    show(name, ...options(all.map((t) => t.name)));
    if (all.some((t) => t.name === chosen)) name.value = chosen;
    else if (all.length) open();
  }
  return { node, update };
}
