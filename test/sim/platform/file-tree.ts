import { Inode } from './inode.ts';
import type { SeededRandom } from './random.ts';

export function errno(code: string, subject: string): Error {
  return Object.assign(new Error(`${code}: ${subject}`), { code });
}

export class Directory {
  cached = new Map<string, Inode | Directory>();
  readonly durable = new Map<string, Inode | Directory>();
}

export type View = 'cached' | 'durable';

interface Place {
  readonly directory: Directory;
  readonly name: string;
}

/** Links that reach the medium together or not at all. A rename has two. */
interface Relink {
  readonly sequence: number;
  readonly links: readonly (Place & { readonly node: Inode | Directory | undefined })[];
}

function link(relink: Relink, view: View): void {
  for (const { directory, name, node } of relink.links) {
    if (node) directory[view].set(name, node);
    else directory[view].delete(name);
  }
}

function namesOf(path: string): string[] {
  return path.split('/').filter((name) => name !== '' && name !== '.');
}

/** The name space. A name is durable only once its directory is synced, whatever became of the file. */
export class FileTree {
  /** Names the changes made so far. */
  mark = 0;
  private readonly root = new Directory();
  private unsynced: Relink[] = [];

  directory(path: string, view: View = 'cached'): Directory {
    return this.descend(namesOf(path), path, view);
  }

  file(path: string, view: View = 'cached'): Inode {
    const { directory, name } = this.place(path, view);
    const node = directory[view].get(name);
    if (node instanceof Inode) return node;
    throw errno(node ? 'EISDIR' : 'ENOENT', path);
  }

  create(path: string): Inode {
    const place = this.place(path);
    if (!place.directory.cached.has(place.name)) this.relink([{ ...place, node: new Inode() }]);
    const inode = this.file(path);
    if (inode.cached.size > 0) inode.change({ position: 0 });
    return inode;
  }

  rename(from: string, to: string): void {
    const source = this.place(from);
    const target = this.place(to);
    const node = source.directory.cached.get(source.name);
    if (node === undefined) throw errno('ENOENT', from);
    const replaced = target.directory.cached.get(target.name);
    if (replaced instanceof Directory && node instanceof Inode) throw errno('EISDIR', to);
    if (replaced instanceof Inode && node instanceof Directory) throw errno('ENOTDIR', to);
    if (replaced instanceof Directory && replaced.cached.size > 0) throw errno('ENOTEMPTY', to);
    this.relink([
      { ...source, node: undefined },
      { ...target, node },
    ]);
  }

  unlink(path: string): void {
    this.file(path);
    this.relink([{ ...this.place(path), node: undefined }]);
  }

  makeDirectory(path: string): void {
    let directory = this.root;
    const names = namesOf(path);
    for (const [depth, name] of names.entries()) {
      if (!directory.cached.has(name)) this.relink([{ directory, name, node: new Directory() }]);
      const node = directory.cached.get(name);
      if (!(node instanceof Directory)) throw errno(depth === names.length - 1 ? 'EEXIST' : 'ENOTDIR', path);
      directory = node;
    }
  }

  removeDirectory(path: string): void {
    if (this.directory(path).cached.size > 0) throw errno('ENOTEMPTY', path);
    this.relink([{ ...this.place(path), node: undefined }]);
  }

  /** Syncs one directory, or all. A rename between two takes along what its other name depends on. */
  sync(directory: Directory | undefined, mark: number): void {
    const due: Relink[] = [];
    const needed = (place: Place): boolean =>
      directory === undefined ||
      place.directory === directory ||
      due.some(({ links }) => links.some((it) => it.directory === place.directory && it.name === place.name));
    for (const relink of this.unsynced.toReversed()) {
      if (relink.sequence < mark && relink.links.some(needed)) due.unshift(relink);
    }
    for (const relink of due) link(relink, 'durable');
    this.unsynced = this.unsynced.filter((relink) => !due.includes(relink));
  }

  losePower(survival: number, random: SeededRandom): void {
    for (const relink of this.unsynced.splice(0)) if (random.chance(survival)) link(relink, 'durable');
    const revert = (directory: Directory): void => {
      directory.cached = new Map(directory.durable);
      for (const node of directory.cached.values()) {
        if (node instanceof Directory) revert(node);
        else node.losePower(survival, random);
      }
    };
    revert(this.root);
  }

  /** Every file that can be reached in `view`, by absolute path. */
  files(view: View): Map<string, Inode> {
    const found = new Map<string, Inode>();
    const walk = (directory: Directory, path: string): void => {
      for (const [name, node] of directory[view]) {
        if (node instanceof Directory) walk(node, `${path}/${name}`);
        else found.set(`${path}/${name}`, node);
      }
    };
    walk(this.root, '');
    return found;
  }

  some(view: View, holds: (inode: Inode) => boolean, directory = this.root): boolean {
    for (const node of directory[view].values()) {
      if (node instanceof Directory ? this.some(view, holds, node) : holds(node)) return true;
    }
    return false;
  }

  /** A separate tree in which all that `view` shows is durable. */
  copy(view: View): FileTree {
    const tree = new FileTree();
    const fill = (source: Directory, target: Directory): Directory => {
      for (const [name, node] of source[view]) {
        target.durable.set(name, node instanceof Directory ? fill(node, new Directory()) : node.copy(view));
      }
      target.cached = new Map(target.durable);
      return target;
    };
    fill(this.root, tree.root);
    return tree;
  }

  private relink(links: Relink['links']): void {
    const relink = { sequence: this.mark++, links };
    link(relink, 'cached');
    this.unsynced.push(relink);
  }

  private place(path: string, view: View = 'cached'): Place {
    const names = namesOf(path);
    const name = names.pop();
    if (name === undefined) throw errno('EISDIR', path);
    return { directory: this.descend(names, path, view), name };
  }

  private descend(names: readonly string[], path: string, view: View): Directory {
    let directory = this.root;
    for (const name of names) {
      const node = directory[view].get(name);
      if (!(node instanceof Directory)) throw errno(node ? 'ENOTDIR' : 'ENOENT', path);
      directory = node;
    }
    return directory;
  }
}
