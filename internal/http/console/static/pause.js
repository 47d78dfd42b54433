// Pausing and resuming a type's timers, sends and runs.
import { path, post } from './api.js';
import { confirmed, el } from './dom.js';

export const pausedMark = (paused) => (paused ? el('span', { class: 'mark' }, 'paused') : '');

// The change shows with the next reading of the types.
export function pauseButton({ name, paused }, problem) {
  const [verb, consequence] = paused
    ? ['Resume', 'The timers, sends and runs that fell due meanwhile run now.']
    : ['Pause', 'Its timers and runs, and the sends from and to it, wait until it is resumed. Nothing is lost, and calls are still served.'];
  return confirmed({
    verb, subject: `the type ${name}`, key: `pause ${name}`, consequence, problem, act: () => post(path`v1/cluster/types/${name}/${verb.toLowerCase()}`),
  });
}
