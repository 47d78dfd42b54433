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
export const address = (a) => el('code', {}, a.id ? `${a.type}/${a.id}` : a.type);
export const json = (value) => el('code', {}, JSON.stringify(value));
export const time = (text) => new Date(text).toLocaleString();
export const options = (names) => names.map((name) => el('option', { value: name }, name));
export const link = (page, params) => `#${page}?${new URLSearchParams(params)}`;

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

// confirmed makes a button that acts only after a confirmation.
export function confirmed({ verb, subject, key, consequence, problem, act }) {
  async function onclick() {
    const dialog = document.querySelector('#confirm');
    dialog.querySelector('h2').textContent = `${verb} ${subject}?`;
    dialog.querySelector('p').textContent = consequence;
    dialog.querySelector('.primary').textContent = verb;
    const accepted = await ask(dialog);
    // The button may have been drawn again meanwhile.
    document.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus();
    if (accepted) await attempt(problem, act);
  }
  return el('button', { onclick, 'data-key': key, 'aria-label': `${verb} ${subject}` }, verb);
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
