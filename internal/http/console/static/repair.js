// Replacing an entity's stored state.
import { postJSON, pretty } from './api.js';
import { attempt, button, confirm, el, field, form, problemLine, singly } from './dom.js';

// repair gives an editor that is hidden until open is given a stored entity. It keeps that version, whatever is read later.
export function repair(target) {
  const text = el('textarea', { id: 'new-state', rows: 10, spellcheck: 'false' });
  const stateVersion = el('input', { id: 'state-version', type: 'number', min: 1 });
  const [title, report, problem] = [el('h3'), el('p', { class: 'good', role: 'status' }), problemLine()];
  let version;

  const submit = singly(() => attempt(problem, async () => {
    // It is parsed only to be checked. The text itself is sent, so no number is rounded.
    const state = text.value;
    try {
      JSON.parse(state);
    } catch (err) {
      throw new Error(`The new state is not JSON: ${err.message}`);
    }
    const body = `{"state":${state}${stateVersion.value ? `,"state_version":${Number(stateVersion.value)}` : ''}}`;
    if (!await confirm({
      verb: 'Repair', subject: target.name,
      consequence: `Its whole state is replaced, if it still has the version ${version}. No handler or hook runs, and its timers and rows stay.`,
    })) return;
    try {
      await postJSON(target.adminURL('/repair'), body, { 'If-Match': `"${version}"` }).finally(target.changed);
    } catch (err) {
      if (err.status !== 412) throw err;
      throw new Error(`Nothing was replaced: the entity has changed since the version ${version}. Copy what you need of your edit, cancel, and begin again from the state above.`);
    }
    close();
    report.textContent = 'The state was replaced.';
  }));
  const editor = form({ hidden: '' }, submit, title, field('New state', text), el('div', { class: 'row' },
    el('div', {}, field('State version, if not the stored one', stateVersion)),
    el('p', { class: 'row' }, el('button', { id: 'replace' }, 'Replace the state'), button('Cancel', close))));

  function close() {
    editor.hidden = true;
    editor.reset();
    problem.textContent = '';
    report.textContent = '';
  }
  function open(stored) {
    if (!JSON.rawJSON) {
      problem.textContent = 'This browser rounds large numbers, so it cannot repair a state. Use a newer one, or the command shardkeel repair.';
      return;
    }
    if (editor.hidden) {
      close();
      ({ version } = stored);
      title.textContent = `Repair of the version ${version}`;
      text.value = pretty(stored.state);
      editor.hidden = false;
    }
    text.focus();
  }
  return { node: el('div', { id: 'repair' }, editor, problem, report), open, close };
}
