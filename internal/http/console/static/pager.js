// One page of a listing at a time, so that the browser holds no more than that.
import { attempt, el, problemLine, show } from './dom.js';

const maxReads = 20;

// gather reads pages from a cursor on, until it has the least number of items or has read enough.
export async function gather(load, cursor, least) {
  let page = await load(cursor);
  for (let i = 0; i < maxReads && page.items.length < least && page.cursor; i++) {
    const more = await load(page.cursor);
    page = { items: [...page.items, ...more.items], cursor: more.cursor };
  }
  return page;
}

// pager shows draw(items, more), where load(cursor) gives { items, cursor }.
// A scan may give a short page and yet have more, so it reads on until it has the least number of items.
export function pager(load, draw, least = 1) {
  const [box, problem] = [el('div'), problemLine()];
  const first = el('button', { hidden: '', onclick: () => open() }, 'First page');
  const next = el('button', { hidden: '' }, 'Next page');
  let current;
  let latest = 0;

  const open = (cursor = '') => attempt(problem, async () => {
    const mine = ++latest;
    const page = await gather(load, cursor, least).catch((err) => {
      if (mine !== latest) return undefined;
      // What is shown may be of another filter.
      box.replaceChildren();
      next.hidden = true;
      throw err;
    });
    if (mine !== latest) return;
    current = cursor;
    show(box, draw(page.items, Boolean(page.cursor)));
    first.hidden = !cursor;
    next.hidden = !page.cursor;
    next.onclick = () => open(page.cursor);
  });
  return { node: el('div', {}, problem, box, el('div', { class: 'row end pages' }, first, next)), open, reload: () => open(current) };
}

// query leaves out the empty parameters.
export const query = (params) => new URLSearchParams(Object.entries(params).filter(([, value]) => value));
