"""A timeline of a pool's free processors. It knows no policy."""

from bisect import bisect_right


class Profile:
    """`free[i]` processors are planned to be free from `times[i]` until the next time."""

    def __init__(self, now_s: float, processors: int) -> None:
        self.times, self.free = [now_s], [processors]

    def take(self, start_s: float, end_s: float, processors: int) -> None:
        """Plan for these processors to be busy. A negative count gives them back."""
        start_s = max(start_s, self.times[0])
        if start_s < end_s:
            first = self._split_at(start_s)
            for segment in range(first, self._split_at(end_s)):
                self.free[segment] -= processors

    def earliest_start_s(self, processors: int, duration_s: float) -> float:
        """The first time from which so many processors stay free for so long."""
        start_s = self.times[0]
        for free, following_s in zip(self.free, self.times[1:], strict=False):
            if free < processors:
                start_s = following_s
            elif following_s >= start_s + duration_s:
                break
        return start_s

    def _split_at(self, time_s: float) -> int:
        segment = bisect_right(self.times, time_s) - 1
        if self.times[segment] < time_s:
            segment += 1
            self.times.insert(segment, time_s)
            self.free.insert(segment, self.free[segment - 1])
        return segment
