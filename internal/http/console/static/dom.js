// Building blocks. A string child always becomes a text node.

export function el(tag, props = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(props)) {
    if (name.startsWith('on')) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

export const card = (title, ...children) => el('section', {}, el('h2', {}, title), ...children);
export const quiet = (text) => el('span', { class: 'quiet' }, text);
export const field = (label, control) => el('label', {}, label, control);
export const problemLine = () => el('p', { class: 'bad', role: 'alert' });
export const textInput = (id, value) => el('input', { id, value: value ?? '', spellcheck: 'false', autocomplete: 'off' });
export const button = (text, onclick) => el('button', { type: 'button', onclick }, text);
export const counted = (n, one, many = `${one}s`) => `${n.toLocaleString('en')} ${n === 1 ? one : many}`;
export const json = (value) => el('code', {}, JSON.stringify(value));
export const time = (text) => new Date(text).toLocaleString();
export const options = (names) => names.map((name) => el('option', { value: name }, name));
export const link = (page, params) => `#${page}?${new URLSearchParams(params)}`;

// toolCard is a card with controls beside its title.
export const toolCard = (title, tools, ...children) =>
  el('section', {}, el('div', { class: 'head' }, el('h2', {}, title), ...tools), ...children);

export const pathOf = (a) => (a.id ? `${a.type}/${a.id}` : a.type);

// address links to the page of an entity or a singleton. A service has none.
export const address = (a) => (a.kind === 'service' ? el('code', {}, a.type)
  : el('a', { href: link('entities', { type: a.type, ...a.id && { id: a.id } }), 'data-key': pathOf(a) }, el('code', {}, pathOf(a))));

export function bytes(n) {
  const [size, unit] = [[2 ** 30, 'GiB'], [2 ** 20, 'MiB'], [2 ** 10, 'KiB']].find(([least]) => n >= least) ?? [1, 'B'];
  return `${Number((n / size).toFixed(1))}\u00a0${unit}`;
}

export function duration(ms) {
  const [size, unit] = [[864e5, 'd'], [36e5, 'h'], [6e4, 'min'], [1e3, 's']].find(([least]) => ms >= least) ?? [1, 'ms'];
  return `${Number((ms / size).toFixed(1))} ${unit}`;
}

// folded shows the start of a long text, and all of it once it is opened.
export function folded(text, chars = 200) {
  const start = [...text.slice(0, 2 * chars).split('\n', 1)[0]].slice(0, chars).join('');
  if (start === text) return el('div', { class: 'lines' }, text);
  return el('details', { class: 'folded' }, el('summary', {}, el('span', {}, `${start}… `)), el('div', { class: 'lines' }, text));
}

// runLink takes workflow/id.
export function runLink(path, text = path) {
  const [, workflow, id] = path.match(/^([^/]*)\/?(.*)$/s);
  return el('a', { href: link('workflows', { workflow, id }) }, text);
}

// facts lists the named values, without the empty ones.
export const facts = (named) => el('dl', { class: 'facts' },
  ...Object.entries(named).filter(([, value]) => value).flatMap(([name, value]) => [el('dt', {}, name), el('dd', {}, value)]));

export function table(heads, rows, whenEmpty) {
  if (!rows.length) return el('p', { class: 'quiet' }, whenEmpty);
  return el('div', { class: 'scroll' }, el('table', {},
    el('thead', {}, el('tr', {}, ...heads.map((head) => el('th', { scope: 'col' }, head)))),
    el('tbody', {}, ...rows.map((cells) => el('tr', {}, ...cells.map((cell) => el('td', {}, cell)))))));
}

// show replaces a box's content only if it differs, and keeps the scroll
// position and the focus, which it finds again by data-key.
export function show(box, ...children) {
  if (el('div', {}, ...children).isEqualNode(el('div', {}, ...[...box.childNodes].map((n) => n.cloneNode(true))))) return;
  const key = box.contains(document.activeElement) && document.activeElement.dataset.key;
  const top = box.querySelector('.scroll')?.scrollTop;
  box.replaceChildren(...children);
  box.querySelector('.scroll')?.scrollTo({ top });
  if (key) box.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

// ask shows a dialog, and tells whether it was accepted.
export function ask(dialog) {
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener('close', () => resolve(dialog.returnValue === 'ok'), { once: true }));
}

// confirm asks whether to act. With typed, it can be accepted only once that text has been typed.
export function confirm({ verb, subject, consequence, typed }) {
  const dialog = document.querySelector('#confirm');
  const [accept, label, input] = ['.primary', 'label', 'input'].map((s) => dialog.querySelector(s));
  if (dialog.open) return Promise.resolve(false);
  dialog.querySelector('h2').textContent = `${verb} ${subject}?`;
  dialog.querySelector('#confirm-text').replaceChildren(...[consequence].flat().map((part) => (part instanceof Node ? part : el('p', {}, part))));
  accept.textContent = verb;
  // The second half of a double click may land on it.
  accept.onclick = (e) => e.detail < 2;
  label.hidden = !typed;
  label.querySelector('code').textContent = typed ?? '';
  input.value = '';
  input.oninput = () => { accept.disabled = input.value !== (typed ?? ''); };
  input.oninput();
  // Enter would otherwise press the first button, which cancels.
  input.onkeypress = (e) => {
    if (e.key !== 'Enter') return;
    e.preventDefault();
    accept.click();
  };
  const answer = ask(dialog);
  if (typed) input.focus();
  return answer;
}

// confirmed makes a button that acts only after a confirmation.
export function confirmed({ key, problem, act, ...question }) {
  async function onclick() {
    const accepted = await confirm(question);
    // The button may have been drawn again meanwhile.
    document.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus();
    if (accepted) await attempt(problem, act);
  }
  return el('button', { type: 'button', onclick, 'data-key': key, 'aria-label': `${question.verb} ${question.subject}` }, question.verb);
}

// singly ignores a call while the last has not ended, so that a second click does not act twice.
export function singly(act) {
  let busy = false;
  return async (...args) => {
    if (busy) return;
    busy = true;
    try {
      await act(...args);
    } finally {
      busy = false;
    }
  };
}

// form calls act in place of a submission.
export function form(props, act, ...children) {
  function onsubmit(e) {
    e.preventDefault();
    act();
  }
  return el('form', { ...props, onsubmit }, ...children);
}

// attempt runs act, and shows on the line why it failed.
export async function attempt(line, act) {
  line.textContent = '';
  try {
    await act();
  } catch (err) {
    if (err.name !== 'AbortError') line.textContent = err.message;
  }
}
