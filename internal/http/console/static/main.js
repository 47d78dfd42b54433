// Shows the page that the URL's fragment names.
import { askForKey } from './api.js';
import { consumers } from './consumers.js';
import { deadLetters } from './dead-letters.js';
import { el } from './dom.js';
import { entities } from './entities.js';
import { failures } from './failures.js';
import { messages } from './messages.js';
import { overview } from './overview.js';
import { top } from './top.js';
import { workflows } from './workflows.js';

const pages = new Map([
  ['#overview', overview], ['#entities', entities], ['#workflows', workflows], ['#consumers', consumers], ['#top', top],
  ['#dead-letters', deadLetters], ['#messages', messages], ['#failures', failures],
]);
// These share one link of the header.
const troubles = new Map([['#dead-letters', 'Dead letters'], ['#messages', 'Waiting'], ['#failures', 'Recent failures']]);
const main = document.querySelector('main');
let leaving;

const tabs = (name) => el('nav', { 'aria-label': 'Trouble' },
  ...[...troubles].map(([href, title]) => el('a', { href, ...href === name && { 'aria-current': 'page' } }, title)));

function route() {
  const [, asked, query] = location.hash.match(/^([^?]*)\??(.*)$/s);
  const name = pages.has(asked) ? asked : '#overview';
  for (const a of document.querySelectorAll('header nav a')) {
    a.ariaCurrent = a.hash === (troubles.has(name) ? '#dead-letters' : name) ? 'page' : null;
    if (a.ariaCurrent) document.title = `${troubles.get(name) ?? a.textContent} · Shardkeel`;
  }
  // A question must not outlive the page that has asked it.
  document.querySelector('#confirm').close();
  leaving?.abort();
  leaving = new AbortController();
  main.replaceChildren(troubles.has(name) ? tabs(name) : '', ...pages.get(name)(leaving.signal, new URLSearchParams(query)));
}

addEventListener('hashchange', () => {
  route();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
});
addEventListener('keychange', route);
document.querySelector('#change-key').onclick = () =>
  askForKey('The console needs the scope admin, and write to run commands, fire timers and repair. For queries and events, read will do.');
route();
