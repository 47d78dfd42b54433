// One page of a listing at a time, so that the browser holds no more than that.
import { attempt, el, problemLine, show } from './dom.js';

const maxEmptyPages = 20;

// pager shows draw(items, more), where load(cursor) gives { items, cursor }.
export function pager(load, draw) {
  const [box, problem] = [el('div'), problemLine()];
  const first = el('button', { hidden: '', onclick: () => open() }, 'First page');
  const next = el('button', { hidden: '' }, 'Next page');
  let current;
  let latest = 0;

  const open = (cursor = '') => attempt(problem, async () => {
    const mine = ++latest;
    let page = await load(cursor);
    // A scan may give an empty page and yet have more.
    for (let i = 0; i < maxEmptyPages && !page.items.length && page.cursor; i++) page = await load(page.cursor);
    if (mine !== latest) return;
    current = cursor;
    show(box, draw(page.items, Boolean(page.cursor)));
    first.hidden = !cursor;
    next.hidden = !page.cursor;
    next.onclick = () => open(page.cursor);
  });
  return { node: el('div', {}, problem, box, el('div', { class: 'row end' }, first, next)), open, reload: () => open(current) };
}

// query leaves out the empty parameters.
export const query = (params) => new URLSearchParams(Object.entries(params).filter(([, value]) => value));
