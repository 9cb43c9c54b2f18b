// `reduceat` of a ufunc whose order does not matter. Each segment is reduced from its own elements.
#pragma once
#include "lines.cuh"

template <class Reducer, class K> void segments(const LineArgs<K>& args) {
  constexpr int RUN = 64;  // elements summed in a row, before the sum joins the total
  Team<K> team(args);
  Segment<K> segment(args, team.unit);
  ReduceParameters parameters = args.parameters();
  auto read = [&](uint64 along) {
    K element;
    K::Inputs::load_one(args.walk, segment.index_of(along), element);
    element.compute();
    return element.result();
  };
  auto total = Reducer::empty(parameters);
  for (uint64 along = segment.begin + team.lane; along < segment.end;) {
    auto run = Reducer::empty(parameters);
#pragma unroll 4
    for (int i = 0; i < RUN && along < segment.end; ++i, along += team.lanes) {
      decltype(read(0)) value[1] = {read(along)};
      run = Reducer::merge(run, Reducer::of(parameters, value, 1, 0));
    }
    total = Reducer::merge(total, run);
  }
  total = team.template scan<Reducer>(total).total;

  Tally tally;
  if (team.lane == 0 && team.unit < args.units) {
    auto& result = args.result()[team.unit];
    if (segment.is_missing) result = missing_value<typename K::Result>();
    else if (segment.end == segment.begin + 1) result = cast<typename K::Result>(read(segment.begin));
    else if (Verdict verdict = Reducer::finish(parameters, total, result)) tally.add(verdict, args.results.position(team.unit));
  }
  tally.flush(args.walk.slots);
}
