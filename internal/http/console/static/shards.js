// The map of each type's shards. Its cells last, so that a move is a fade.
import { el, quiet, show } from './dom.js';
import { nameOf, paint } from './owners.js';
import { pausedMark } from './pause.js';

export function shardMaps() {
  const node = el('div', { class: 'maps' });
  let maps = new Map();
  let picked;

  function draw({ name: type, paused }, shards) {
    const map = maps.get(type) ?? el('div', {}, el('h3'), el('div', { class: 'map', role: 'img' }));
    const [title, grid] = map.children;
    if (grid.children.length !== shards.length) grid.replaceChildren(...shards.map(() => el('i')));
    grid.classList.toggle('few', shards.length <= 64);
    shards.forEach(({ shard, owner, epoch }, i) => {
      const cell = grid.children[i];
      const text = `Shard ${shard}: ${nameOf(owner) || 'no owner'}, epoch ${epoch}`;
      if (cell.title === text) return;
      cell.title = text;
      cell.dataset.owner = owner;
      paint(cell, owner).classList.toggle('unowned', !owner);
    });
    const summary = `${shards.filter((s) => s.owner).length} of ${shards.length} owned`;
    grid.ariaLabel = `${type}: ${summary}`;
    show(title, `${type} `, quiet(summary), pausedMark(paused));
    return map;
  }

  // pick dims the shards of all members but one.
  function pick(uid) {
    picked = uid;
    for (const cell of node.querySelectorAll('i')) cell.classList.toggle('dim', Boolean(uid) && cell.dataset.owner !== uid);
  }

  function update(tables) {
    maps = new Map(tables.map(([type, shards]) => [type.name, draw(type, shards)]));
    const wanted = maps.size ? [...maps.values()] : [quiet('No worker has declared a sharded type.')];
    if (wanted.length !== node.children.length || wanted.some((map, i) => map !== node.children[i])) node.replaceChildren(...wanted);
    pick(picked);
  }
  return { node, update, pick };
}
