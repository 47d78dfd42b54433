// One run of a workflow: its status, its timeline and its actions.
import { get, getExact, poll } from './api.js';
import { card, el, facts, json, link, quiet, runLink, show, time } from './dom.js';
import { actions, runURL } from './run-actions.js';
import { cause, timeline } from './timeline.js';

const pageSteps = 200;
const tones = { done: 'good', parked: 'warn', failed: 'bad', cancelled: 'quiet' };

export const statusMark = (status) => el('span', { class: tones[status] ?? '' }, status);

function summary(h) {
  const unread = Object.entries(h.unread ?? {}).map(([name, n]) => `${name} (${JSON.stringify(n)})`);
  return facts({
    Status: el('span', {}, statusMark(h.status), h.cancelling ? ', and being cancelled' : ''),
    Parked: h.parked && el('div', { class: 'warn lines' }, `${h.parked.code}${h.parked.step ? ` at the step ${h.parked.step}` : ''}: ${h.parked.detail}`),
    Problem: h.problem && cause(h.problem),
    Cause: h.cause,
    Result: 'result' in h && json(h.result),
    'Unread signals': unread.join(', '),
    Started: `${time(h.started_at)}${h.starter ? ` by ${h.starter}` : ''}`,
    Ended: h.ended_at && `${time(h.ended_at)}, and kept until ${time(h.expires_at)}`,
    Continued: h.continued && `${JSON.stringify(h.continued)} times`,
    Parent: h.parent && runLink(h.parent),
    Trace: h.trace_id && el('code', {}, h.trace_id),
  });
}

export function run(signal, workflow, id) {
  const [about, steps, opened] = [el('div', { id: 'run' }), el('div', { id: 'timeline' }), new Set()];
  const first = el('button', { hidden: '', onclick: () => turnTo('') }, 'First steps');
  const next = el('button', { hidden: '' }, 'Later steps');
  let cursor = '';
  let latest = 0;
  let signals;
  const steer = actions(workflow, `the run ${id}`, async (act) => {
    await act(id);
    await refresh(signal);
  });

  async function refresh(limit) {
    const mine = ++latest;
    let h;
    try {
      h = await getExact(runURL(workflow, id, '', { cursor, limit: pageSteps }), limit);
    } catch (err) {
      if (err.status !== 404 && err.status !== 400) throw err;
      cursor = ''; // the run may have continued as new
      show(about, quiet(err.message));
      show(steps);
      steer.update({ signals: [] });
      return;
    }
    if (mine !== latest) return;
    show(about, summary(h));
    show(steps, timeline(h, opened));
    first.hidden = !cursor;
    next.hidden = !h.cursor;
    next.onclick = () => turnTo(h.cursor);
    // A scope for this workflow alone does not cover the list, and then only the signals are not offered.
    signals ??= await get('v1/cluster/workflows', limit).then((list) => list.workflows.find((w) => w.name === workflow)?.signals,
      (err) => (err.status === 403 ? [] : undefined));
    const waiver = h.parked?.waiver && `its objection “${h.parked.waiver}”`;
    steer.update({ status: h.status, signals: signals ?? [], waiver, killed: h.problem?.code === 'killed' });
  }

  function turnTo(page) {
    cursor = page;
    refresh(signal).catch(() => {}); // the next poll reports it
  }

  return [
    card(el('span', {}, el('a', { href: link('workflows', { workflow }) }, workflow), ` / ${id}`), poll(signal, 1000, refresh), about),
    card('Timeline', steps, el('div', { class: 'row end' }, first, next)), steer.node,
  ];
}
