// Shows the page that the URL's fragment names.
import { askForKey } from './api.js';
import { consumers } from './consumers.js';
import { deadLetters } from './dead-letters.js';
import { entities } from './entities.js';
import { messages } from './messages.js';
import { overview } from './overview.js';
import { workflows } from './workflows.js';

const pages = new Map([
  ['#overview', overview], ['#entities', entities], ['#workflows', workflows], ['#messages', messages], ['#dead-letters', deadLetters], ['#consumers', consumers],
]);
const main = document.querySelector('main');
let leaving;

function route() {
  const [asked, query] = location.hash.split('?');
  const name = pages.has(asked) ? asked : '#overview';
  for (const a of document.querySelectorAll('nav a')) {
    a.ariaCurrent = a.hash === name ? 'page' : null;
    if (a.ariaCurrent) document.title = `${a.textContent} · Shardkeel`;
  }
  leaving?.abort();
  leaving = new AbortController();
  main.replaceChildren(...pages.get(name)(leaving.signal, new URLSearchParams(query)));
}

addEventListener('hashchange', () => {
  route();
  main.focus({ preventScroll: true });
});
addEventListener('keychange', route);
document.querySelector('#change-key').onclick = () =>
  askForKey('The console needs the scope admin, and read or write to call methods and follow events.');
route();
