% Pairs that training did not show.
pos(ancestor(abe, kim)). pos(ancestor(cleo, jon)). pos(ancestor(ivy, leo)).
neg(ancestor(leo, ada)). neg(ancestor(eli, gus)). neg(ancestor(dora, leo)).
