// Browsing entities by type and prefix, and pausing a type.
import { get, path, poll } from './api.js';
import { button, card, el, field, form, link, problemLine, quiet, show, table, textInput } from './dom.js';
import { entity } from './entity.js';
import { learn } from './owners.js';
import { pager, query } from './pager.js';
import { pauseButton } from './pause.js';

export function entities(signal, params) {
  const [menu, named] = [el('select', { id: 'type', onchange: () => browse() }), textInput('type-name', params.get('type'))];
  const [prefix, detail, pause, problem] = [textInput('prefix'), el('div', { class: 'stack' }), el('div', { id: 'pause' }), problemLine()];
  const typeField = el('div', {}, field('Type', menu));
  // types stays undefined while they cannot be listed, as with a scope for one type. The name is then typed.
  let types;
  let closing;
  const chosenName = () => (types ? menu.value : named.value.trim());
  const listed = () => types?.find((t) => t.name === menu.value);

  // A type that is not listed is a singleton if one is stored under its name.
  async function describe(name, id) {
    const single = !id && await get(path`v1/cluster/singletons/${name}`, signal).then(() => true, () => false);
    return { name, shape: single ? 'singleton' : 'sharded' };
  }

  // The URL is replaced, not followed, so that the list and the focus stay.
  async function inspect(id) {
    closing?.abort();
    closing = new AbortController();
    const shown = AbortSignal.any([signal, closing.signal]);
    const type = listed() ?? await describe(chosenName(), id);
    if (shown.aborted) return;
    history.replaceState(null, '', link('entities', query({ type: type.name, id })));
    detail.replaceChildren(...id || type.shape === 'singleton' ? entity(shown, type, id, list.reload) : [card('Entity', quiet('Choose an id, or type one and open it.'))]);
  }

  const idLink = (id) => el('a', {
    href: link('entities', { type: chosenName(), id }),
    onclick: (e) => {
      if (e.ctrlKey || e.metaKey || e.shiftKey) return;
      e.preventDefault();
      inspect(id);
    },
  }, id);
  const list = pager(async (cursor) => {
    if (['singleton', 'local'].includes(listed()?.shape)) return { items: [] };
    const page = await get(`${path`v1/cluster/types/${chosenName()}/entities`}?${query({ prefix: prefix.value, cursor })}`, signal);
    return { items: page.ids, cursor: page.cursor };
  }, (ids) => table(['Id'], ids.map((id) => [idLink(id)]), listed()?.shape === 'singleton' ? 'A singleton has no ids.' : 'No stored ids.'));

  function showPause() {
    const type = listed();
    const state = type?.paused ? el('span', { class: 'warn' }, 'Its timers, sends and runs are paused.') : quiet('Its timers and sends are not paused.');
    show(pause, ...type && !type.shape.startsWith('local') ? [state, pauseButton(type, problem)] : []);
  }
  function browse(id) {
    showPause();
    if (!chosenName()) return;
    list.open();
    inspect(id);
  }
  named.onchange = () => browse();

  const failure = poll(signal, 2000, async (limit) => {
    // Without the members, an owner is shown by its UID.
    const members = get('v1/cluster/members', limit).then((m) => learn(m.members), () => {});
    const catalog = await get('v1/cluster/types', limit).catch((err) => {
      if (!types && !named.isConnected && !signal.aborted) {
        typeField.replaceChildren(field('Type', named));
        browse(params.get('id'));
      }
      throw err.lost ? err : Object.assign(new Error(`The types cannot be listed. ${err.message}`), { status: err.status });
    });
    await members;
    const [before, first] = [chosenName(), !types];
    ({ types } = catalog);
    // A link may name a type that the cluster does not have, whose messages are of interest all the same.
    const all = !before || types.some((t) => t.name === before) ? types : [...types, { name: before }];
    show(menu, ...all.map((t) => el('option', { value: t.name }, `${t.name}${t.paused ? ' (paused)' : ''}`)));
    menu.value = before || all[0]?.name;
    if (!menu.isConnected) typeField.replaceChildren(field('Type', menu));
    if (!all.length) show(detail, card('Entity', quiet('No worker has declared a type.')));
    else if (first || !before) browse(new URLSearchParams(location.hash.replace(/^[^?]*/, '')).get('id'));
    else showPause();
  });

  return [el('div', { class: 'split' },
    card('Entities', el('div', {}, failure), form({}, () => chosenName() && list.open(), typeField, pause, problem, field('Id or prefix', prefix), el('p', { class: 'row' },
      el('button', { class: 'primary' }, 'Search'), button('Open this id', () => chosenName() && inspect(prefix.value)))), list.node),
    detail)];
}
