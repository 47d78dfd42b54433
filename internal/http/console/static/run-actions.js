// What an operator can do to one run, or to many.
import { path, request } from './api.js';
import { card, confirmed, el, field, options, problemLine, show } from './dom.js';
import { query } from './pager.js';

const going = ['running', 'waiting', 'parked'];

// The id goes in the query string, because a proxy may rewrite a path.
export const runURL = (workflow, id, route = '', params = {}) =>
  `${path`v1/cluster/workflows/${workflow}/runs/-`}${route}?${query({ ...params, _id: id })}`;

// actions offers what a status allows. apply(act) calls act(id) for each run that the subject stands for.
export function actions(workflow, subject, apply) {
  const [buttons, problem] = [el('div', { class: 'row' }), problemLine()];
  const name = el('select', { id: 'signal' });
  const input = el('textarea', { id: 'signal-input', rows: 2, spellcheck: 'false', placeholder: 'JSON, or nothing' });
  // describe is called once for the whole action, so an edit of the form meanwhile changes nothing.
  const button = (verb, consequence, describe) => confirmed({
    verb, subject, key: verb, consequence, problem,
    act: () => {
      const { route, params, body } = describe();
      return apply((id) => request(runURL(workflow, id, route, params), { method: 'POST', body }));
    },
  });
  const form = el('div', {}, el('h3', {}, 'Signal'), field('Name', name), field('Input', input),
    button('Signal', 'A run keeps the signal until it awaits it.', () => ({ route: path`/signals/${name.value}`, body: input.value })));
  const node = el('div', { id: 'actions', hidden: '' }, card(`Steer ${subject}`, buttons, form, problem));

  function update({ status, signals, waiver, killed }) {
    const offered = [
      status === 'parked' && button('Resume', 'It goes on, and is parked again if the cause remains.', () => ({ route: '/resume' })),
      status === 'parked' && waiver && button('Force', `It goes on, and this overrules ${waiver}.`, () => ({ route: '/resume', params: { force: true } })),
      status === 'failed' && !killed && button('Retry', 'It goes on from its failed step. The steps that it has undone run again too.', () => ({ route: '/retry' })),
      going.includes(status) && button('Cancel and undo', 'It stops at its next step or wait, and its undo steps run.', () => ({ route: '/cancel' })),
      going.includes(status) && button('Kill', 'It and its children end at once. Nothing is undone, and it cannot be retried.', () => ({ route: '/kill' })),
    ].filter(Boolean);
    show(buttons, ...offered);
    show(name, ...options(signals));
    form.hidden = !going.includes(status) || !signals.length;
    node.hidden = !offered.length && !problem.textContent;
  }
  return { node, update };
}
