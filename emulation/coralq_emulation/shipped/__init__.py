"""The trained policies and tuned thresholds that come with CoralQ."""

from pathlib import Path

SHIPPED = Path(__file__).parent
