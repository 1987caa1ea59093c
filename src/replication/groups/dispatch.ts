import type { NodeId } from '../types.ts';
import { parseEntries, toMessage } from './codec.ts';
import type { Call, Item } from './generated/envelope.js';
import type { Node } from './node.ts';
import type { RaftReplica } from './raft-replica.ts';
import { serveHistory } from './retirement.ts';

type Outcome = Promise<readonly Uint8Array[] | undefined>;

/** Acts on one item from a peer. Kinds that a later release adds are ignored. */
export function dispatch(node: Node, from: NodeId, item: Item, body: Uint8Array): void {
  const { groupId } = item;
  const group = node.groups.get(groupId);
  const message = toMessage(node.platform.bytes, item, body);
  if (group && (message || item.kind === 'call')) node.starter.rouse(group, item.kind === 'inquire');
  if (message) {
    if (group) group.raft?.receive(from, message);
    else node.early.keep(groupId, from, message);
    return;
  }
  switch (item.kind) {
    case 'claim':
      node.leaderships.claimed(groupId, from, item.claim);
      break;
    case 'disclaim':
      node.leaderships.disclaimed(groupId, from);
      break;
    case 'neighbours':
      node.detours.heardNeighbours(from, item.neighbours.nodeIds);
      break;
    case 'detour':
      node.detours.receive(from, item.detour, body);
      break;
    case 'health':
      if (group) node.repairer.reported(group, from, item.health);
      break;
    case 'startOffset':
      group?.machine?.trimmedAhead?.(item.startOffset);
      break;
    case 'diverged':
      node.divergences.told(from, groupId, item.diverged);
      break;
    case 'call':
      void node.calls.answer(from, item.call.id, serve(node, group, from, item.call, body));
      break;
    case 'answer':
      node.calls.answered(from, item.answer, body);
      break;
  }
}

function serve(
  node: Node,
  group: RaftReplica | undefined,
  from: NodeId,
  call: Call,
  body: Uint8Array,
): Outcome {
  const { receiver, repairer, platform } = node;
  if (!group) return outcomeOf(false);
  switch (call.kind) {
    case 'offer':
      return outcomeOf(receiver.offered(group, from, call.offer));
    case 'state':
      return outcomeOf(receiver.takeState(group, from, call.state, body));
    case 'entries':
      return outcomeOf(receiver.takeEntries(group, from, call.entries, parseEntries(platform.bytes, body)));
    case 'finish':
      return outcomeOf(receiver.finish(group, from, call.finish));
    case 'fetch':
      return repairer.serve(group, from, call.fetch);
    case 'history':
      return serveHistory(group);
    case undefined:
      return outcomeOf(false);
  }
}

async function outcomeOf(accepted: boolean | Promise<boolean>): Outcome {
  return (await accepted) ? [] : undefined;
}
