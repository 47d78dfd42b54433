// Charts of the differences between readings of the workers' counts.
import { card, el, quiet } from './dom.js';

const maxPoints = 60;
const svgSpace = 'http://www.w3.org/2000/svg';
const number = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });

function chart(title, tone, format) {
  const figure = el('span', { class: 'figure' }, '–');
  const note = quiet('');
  const svg = document.createElementNS(svgSpace, 'svg');
  const line = svg.appendChild(document.createElementNS(svgSpace, 'path'));
  svg.setAttribute('viewBox', '0 0 100 100');
  svg.setAttribute('preserveAspectRatio', 'none');
  svg.setAttribute('class', 'chart');
  svg.ariaHidden = 'true';
  let points = [];

  // add takes null for a gap.
  function add(value) {
    points = [...points, value].slice(-maxPoints);
    const peak = Math.max(...points);
    const step = 100 / Math.max(points.length - 1, 10);
    svg.setAttribute('class', value ? `chart ${tone}` : 'chart');
    figure.textContent = value === null ? '–' : format(value);
    note.textContent = peak ? `peak ${format(peak)}` : '';
    line.setAttribute('d', points.map((p, i) => (p === null ? '' :
      `${(points[i - 1] ?? null) === null ? 'M' : 'L'}${100 - (points.length - 1 - i) * step} ${100 - 90 * p / (peak || 1)}h0`)).join(''));
  }
  return { node: card(title, figure, ' ', note, svg), add };
}

// p99 is the bound of the bucket that holds the 99th percentile, in milliseconds.
function p99(buckets, bounds) {
  let left = 0.99 * buckets.reduce((a, b) => a + b);
  if (!left) return null;
  return bounds[Math.min(buckets.findIndex((n) => (left -= n) <= 0), bounds.length - 1)] / 1000;
}

export function charts() {
  const perSecond = (n) => `${number.format(n)}/s`;
  const calls = chart('Calls', '', perSecond);
  const errors = chart('Errors', 'bad', perSecond);
  const latency = chart('Latency, 99th percentile', '', (n) => `${number.format(n)} ms`);
  let last;

  function update({ workers, total, latency_bounds_us: bounds }) {
    const at = performance.now();
    if (last) {
      // Only the workers in both readings count, or a death would be a negative rate.
      const both = Object.keys(workers).filter((uid) => last.workers[uid]);
      const growth = (of) => both.reduce((sum, uid) => sum + of(workers[uid]) - of(last.workers[uid]), 0);
      const seconds = (at - last.at) / 1000;
      calls.add(growth((w) => w.calls) / seconds);
      errors.add(growth((w) => w.errors) / seconds);
      latency.add(p99(total.latency.map((_, i) => growth((w) => w.latency[i])), bounds));
    }
    last = { at, workers };
  }
  return { node: el('div', { class: 'thirds', id: 'charts' }, calls.node, errors.node, latency.node), update };
}
