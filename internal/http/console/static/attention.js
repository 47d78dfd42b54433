// What needs an operator, the gravest first. Each line leads to where it is shown.
import { get, poll } from './api.js';
import { card, el, link, quiet, show, time } from './dom.js';
import { query } from './pager.js';

const entityPage = (c) => link('entities', query({ type: c.name, id: c.id }));

// A kind is shown on a page, or in a part of the overview. ofEntity says that its id is an entity's.
const kinds = {
  redis: { tone: 'bad', page: () => '#top' },
  cannot_commit: { tone: 'bad', page: () => '#top' },
  no_owner: { tone: 'bad', part: 'shards' },
  worker: { tone: 'bad', part: 'members' },
  memory: { page: () => '#top' },
  unloadable: { tone: 'bad', page: entityPage, ofEntity: true },
  waiting_messages: { page: (c) => link('messages', { type: c.name }) },
  dead_letters: { page: (c) => link('dead-letters', { type: c.name }) },
  parked_runs: { page: (c) => link('workflows', { workflow: c.name, status: 'parked' }) },
  consumer: { page: () => '#consumers' },
  index: { part: 'indexes', ofEntity: true },
  held: { page: (c) => link('messages', { type: c.name }), ofEntity: true },
  erasure: { page: entityPage, ofEntity: true },
  paused: { page: entityPage },
};

function line(c, parts) {
  const { tone = 'warn', page, part, ofEntity } = kinds[c.kind] ?? {};
  function onclick(e) {
    if (page) return;
    e.preventDefault();
    parts[part]?.scrollIntoView();
  }
  const detail = [ofEntity && c.id, c.detail].filter(Boolean).join(': ');
  return el('li', { class: tone, 'data-kind': c.kind },
    el('a', { href: page?.(c) ?? '#overview', onclick, 'data-key': `${c.kind} ${c.name}` }, c.summary.replace(/^(the|at least|transactions) /, (word) => word[0].toUpperCase() + word.slice(1))),
    c.since ? quiet(` since ${time(c.since)}`) : '', detail ? el('div', { class: 'quiet', title: detail }, detail) : '');
}

// parts has the overview's cards by name.
export function attention(signal, parts) {
  const [box, title] = [el('div', { id: 'attention' }), el('span', {}, 'Attention')];
  const failure = poll(signal, 3000, async (limit) => {
    const { concerns } = await get('v1/cluster/attention', limit).catch((err) => {
      // Not knowing must never look like all being well.
      if (!box.querySelector('li')) show(box, el('p', { class: 'quiet' }, 'It is not known whether anything needs attention.'));
      throw err;
    });
    show(title, ...concerns.length ? ['Needs attention ', quiet(String(concerns.length))] : ['Attention']);
    show(box, concerns.length
      ? el('div', { class: 'scroll' }, el('ul', { class: 'concerns' }, ...concerns.map((c) => line(c, parts))))
      : el('p', {}, el('span', { class: 'good' }, 'All is well.'), quiet(' Nothing needs attention.')));
  });
  return card(title, failure, box);
}
