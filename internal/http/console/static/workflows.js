// The workflows with their counts, and the runs of one status, or else one run.
import { get, path, poll } from './api.js';
import { card, el, field, link, problemLine, quiet, runLink, show, table, time } from './dom.js';
import { pager, query } from './pager.js';
import { pauseButton, pausedMark } from './pause.js';
import { run, statusMark } from './run.js';
import { actions } from './run-actions.js';

const statuses = ['running', 'waiting', 'parked', 'done', 'failed', 'cancelled'];

// inBulk lists all the runs before it acts on any, so one that comes back into the status is not met again.
function inBulk(signal, page, report, reload) {
  let busy = false;
  return async (act) => {
    if (busy) throw new Error('The last action has not ended.');
    busy = true;
    const [ids, failures] = [new Set(), []];
    let accepted = 0;
    try {
      let cursor = '';
      do {
        const found = await page({ cursor, limit: 1000 });
        for (const r of found.runs) ids.add(r.id);
        cursor = found.cursor;
      } while (cursor);
      report.replaceChildren(el('p', {}, `${ids.size} runs.`));
      for (const id of ids) {
        signal.throwIfAborted();
        await act(id).then(() => accepted++, (err) => failures.push([id, err.message]));
        report.firstChild.textContent = `Accepted for ${accepted} of ${ids.size} runs.`;
      }
      if (failures.length) report.append(table(['Run', 'Failure'], failures));
    } finally {
      busy = false;
    }
    await reload();
  };
}

function runs(signal, workflow, status) {
  const page = (params) => get(`${path`v1/cluster/workflows/${workflow}/runs`}?${query({ status, ...params })}`, signal);
  const list = pager(async (cursor) => {
    const found = await page({ cursor, order: 'desc', limit: 50 });
    return { items: found.runs, cursor: found.cursor };
  }, (items) => table(['Id', 'Status', 'Started', 'Updated', 'Code'], items.map((r) =>
    [runLink(`${workflow}/${r.id}`, r.id), statusMark(r.status), time(r.started_at), time(r.updated_at), r.code ?? '']), 'No runs.'));
  const report = el('div', { id: 'report', role: 'status' });
  const bulk = actions(workflow, `every ${status} run of ${workflow}`, inBulk(signal, page, report, list.reload));
  const id = el('input', { id: 'run-id', required: '', spellcheck: 'false', autocomplete: 'off' });
  const onsubmit = (e) => {
    e.preventDefault();
    location.hash = link('workflows', { workflow, id: id.value });
  };
  list.open();
  return {
    nodes: [el('div', { id: 'runs' }, card(`Runs of ${workflow}${status ? `: ${status}` : ''}`,
      el('form', { class: 'row', onsubmit }, el('div', {}, field('Id', id)), el('p', {}, el('button', {}, 'Open this id')),
        el('p', {}, el('button', { type: 'button', onclick: () => list.open() }, 'Refresh'))), list.node, report)), bulk.node],
    update: (signals) => bulk.update({ status, signals, waiver: 'the objection of each run that has one' }),
  };
}

export function workflows(signal, params) {
  const [workflow, status, id] = ['workflow', 'status', 'id'].map((name) => params.get(name));
  if (workflow && id) return run(signal, workflow, id);
  const box = el('div', { id: 'workflows' });
  const chosen = workflow && runs(signal, workflow, status);
  const count = (w, s) => (s in w.runs ? el('a', {
    href: link('workflows', { workflow: w.name, status: s }), 'data-key': `${w.name} ${s}`, 'aria-label': `${w.runs[s]} ${s} runs of ${w.name}`,
    class: w.runs[s] ? '' : 'quiet',
  }, w.runs[s]) : quiet('building'));
  const problem = problemLine();
  const failure = poll(signal, 2000, async (limit) => {
    // Without the types, only the pauses are missing.
    const [{ workflows: all }, { types }] = await Promise.all([get('v1/cluster/workflows', limit), get('v1/cluster/types', limit).catch(() => ({ types: [] }))]);
    const typeOf = (w) => types.find((t) => t.name === `workflow.${w.name}`);
    show(box, table(['Name', 'Public', 'Hosts', ...statuses.map((s) => s[0].toUpperCase() + s.slice(1)), ''], all.map((w) => [
      el('span', {}, el('a', { href: link('workflows', { workflow: w.name }), 'data-key': w.name }, w.name), pausedMark(typeOf(w)?.paused)), w.public ? 'yes' : 'no',
      el('span', { class: w.hosts ? '' : 'bad' }, w.hosts), ...statuses.map((s) => count(w, s)),
      el('div', { class: 'row end' }, typeOf(w) ? pauseButton(typeOf(w), problem) : ''),
    ]), 'No worker has declared a workflow.'));
    if (chosen) chosen.update(all.find((w) => w.name === workflow)?.signals ?? []);
  });
  return [card('Workflows', failure, problem, box), ...chosen ? chosen.nodes : []];
}
