// Erasing an entity, by force if its own sends are in the way.
import { request } from './api.js';
import { address, card, confirmed, counted, el, problemLine, table } from './dom.js';

const consequence = 'Its state, rows, timers, events and dead letters, and the messages that wait for it, are removed. This cannot be undone.';

// erased is called once the entity's data is gone.
export function erase(target, erased) {
  const [report, problem] = [el('div', { role: 'status' }), problemLine()];
  let busy = false;

  async function act(force) {
    if (busy) throw new Error('The erasure has not ended.');
    busy = true;
    forced.hidden = true;
    report.replaceChildren(el('p', {}, 'Erasing…'));
    try {
      const response = await request(target.adminURL('/erase', force ? { force } : {}), { method: 'POST', headers: { Prefer: 'return=representation' } });
      // A proxy may have dropped the preference.
      const { dropped, total } = response.status === 204 ? { dropped: [] } : await response.json();
      report.replaceChildren(
        el('p', {}, el('span', { class: 'good' }, 'It is erased.'),
          total ? ` ${counted(total, 'send was', 'sends were')} dropped${total > dropped.length ? `, of which these are the first ${dropped.length}` : ''}.` : ''),
        table(['To', 'Method', 'Message id'], dropped.map((d) => [address(d.to), el('code', {}, d.method), el('code', {}, d.message_id)]), ''));
      erased();
    } catch (err) {
      report.replaceChildren();
      forced.hidden = err.code !== 'conflict';
      throw err;
    } finally {
      busy = false;
      target.changed();
    }
  }
  const offer = (verb, force, says) => confirmed({
    verb, subject: target.name, key: verb, consequence: says, typed: target.id || target.type, problem, act: () => act(force),
  });
  const forced = offer('Force-erase', true, ['Its undelivered sends to others are dropped too. They may be money that it owes.', consequence]);
  forced.hidden = true;
  return el('div', { id: 'erase' }, card('Erase',
    el('p', { class: 'quiet' }, 'An erasure removes all that is stored under this id or waits for it.'),
    problem, el('p', { class: 'row' }, offer('Erase', false, consequence), forced), report));
}
