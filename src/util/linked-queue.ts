/** An element of a `LinkedQueue`. An element can be in only one queue at a time. */
export interface Linked<T> {
  previous: T | undefined;
  next: T | undefined;
}

/** An intrusive doubly linked FIFO queue, which removes any element in constant time. */
export class LinkedQueue<T extends Linked<T>> {
  first: T | undefined;
  size = 0;
  private last: T | undefined;

  push(element: T): void {
    element.previous = this.last;
    if (this.last) this.last.next = element;
    else this.first = element;
    this.last = element;
    this.size++;
  }

  /** `element` must be in this queue. */
  remove(element: T): void {
    const { previous, next } = element;
    if (previous) previous.next = next;
    else this.first = next;
    if (next) next.previous = previous;
    else this.last = previous;
    element.previous = element.next = undefined;
    this.size--;
  }

  toArray(): T[] {
    const elements: T[] = [];
    for (let element = this.first; element; element = element.next) elements.push(element);
    return elements;
  }
}
