"""Start forecasts. docs/when.md describes the method.

A *plan* replays the queue forward. *Trees* learn the site's waits from rough plans and its past. The forecast
*blends* the two by how well each has done lately. A log and a live queue go through the same code.
"""
