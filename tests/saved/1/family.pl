parent(a, b).
parent(b, c).
parent(c, d).
pos(ancestor(a, d)).
neg(ancestor(d, a)).
