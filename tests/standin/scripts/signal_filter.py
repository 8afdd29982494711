"""Find the tones in a noisy recording, filter it, and save it as a WAV file."""

# ruff: noqa: F403, F405
import hashlib
import io
import wave

from numpy import *
from numpy.fft import irfft, rfft, rfftfreq
from numpy.random import default_rng
from scipy import signal

rate = 16_000
t = arange(4 * rate) / rate
clean = sin(2 * pi * 440 * t) + 0.5 * sin(2 * pi * 1250 * t + 0.3)
noisy = clean + default_rng(7).normal(scale=0.8, size=t.shape)

spectrum = abs(rfft(noisy * hanning(len(noisy))))
frequencies = rfftfreq(len(noisy), 1 / rate)
peaks, _ = signal.find_peaks(spectrum, height=spectrum.max() / 4)
print("tones:", frequencies[peaks])


def snr(estimate):
    return 10 * log10(sum(clean**2) / sum((estimate - clean) ** 2))


smooth = signal.sosfiltfilt(signal.butter(6, 1500, fs=rate, output="sos"), noisy)
coefficients = rfft(noisy)
coefficients[abs(coefficients) < 0.1 * abs(coefficients).max()] = 0
gated = irfft(coefficients, n=t.size)
averaged = convolve(noisy, ones(3) / 3, mode="same")
for name, estimate in [("raw", noisy), ("butterworth", smooth), ("gated", gated), ("averaged", averaged)]:
    print(f"{name:>12}: {snr(estimate):7.3f} dB, {count_nonzero(diff(signbit(estimate)))} crossings")

samples = int16(clip(noisy / 4, -1, 1) * 2000)
file = io.BytesIO()
with wave.open(file, "wb") as out:
    out.setparams((1, 2, rate, 0, "NONE", ""))
    out.writeframes(samples)
print(len(file.getvalue()), hashlib.sha256(samples).hexdigest()[:16], repr(samples))
