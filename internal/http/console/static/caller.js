// Calling an entity's methods: as any caller would, or a command as an operator.
import { parseExact, path, postJSON, pretty, request } from './api.js';
import { attempt, card, confirm, el, field, form, problemLine, quiet, singly, textInput } from './dom.js';

const maxShownInput = 2000;

// target is described in entity.js. methods is undefined if the types cannot be listed, and a command's name is then typed.
export function caller(signal, target, methods) {
  const offered = methods?.filter((m) => m.kind === 'command' || (m.kind === 'query' && m.public));
  if (offered?.length === 0) return card('Call a method', quiet('This type has no command and no public query.'));
  const method = offered
    ? el('select', { id: 'method' }, el('option', { value: '' }, 'Choose a method'),
      ...offered.map((m) => el('option', { value: m.name }, `${m.name} (${m.public ? '' : 'private '}${m.kind})`)))
    : textInput('method');
  const input = el('textarea', { id: 'input', rows: 3, spellcheck: 'false' });
  const operator = el('input', { id: 'operator', type: 'checkbox' });
  const choice = el('label', { class: 'check' }, operator, 'As an operator: no Authorize judges it, and a failure shows its real error');
  const [result, problem] = [el('pre', { id: 'result', role: 'status' }), problemLine()];
  const chosen = () => (offered ? offered.find((m) => m.name === method.value) : { name: method.value.trim(), kind: 'command' });
  method.required = true;
  method.onchange = () => {
    const m = chosen();
    input.placeholder = m?.kind === 'query' ? 'A query string, such as limit=10' : 'JSON, or nothing';
    choice.hidden = m?.kind !== 'command';
    operator.disabled = !m?.public;
    operator.checked = !m?.public;
  };
  method.onchange();

  const call = singly(async () => {
    const [{ name, kind }, body, asOperator] = [chosen(), input.value, operator.checked];
    const shown = body.length > maxShownInput ? `${body.slice(0, maxShownInput)}…` : body;
    if (kind === 'command' && !await confirm({
      verb: 'Run', subject: `${name} on ${target.name}`,
      consequence: [`It may change the state and send messages.${asOperator ? ' It runs with no caller, and no Authorize judges it.' : ''}`, el('pre', {}, shown.trim() || 'No input')],
    })) return;
    result.textContent = '';
    await attempt(problem, async () => {
      const response = await (kind === 'query'
        ? request(target.publicURL(path`/${name}`, body.trim()), { signal })
        : postJSON(asOperator ? target.adminURL(path`/commands/${name}`) : target.publicURL(path`/${name}`), body).finally(target.changed));
      const text = await response.text();
      result.textContent = text ? pretty(parseExact(text)) : `${response.status}, with no result`;
    });
  });
  return card('Call a method', form({}, call, field('Method', method), field('Input', input), choice, el('button', { id: 'call' }, 'Call')), problem, result);
}
