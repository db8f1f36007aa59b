// Scrolls through more pixels than a browser lets an element have.
//
// The scroll bar's range is capped, and `top` says where in the full height the view is. A wheel or a finger moves
// `top` pixel for pixel, so no row is passed over; dragging the bar jumps to the same share of the full height.
import { useLayoutEffect, useRef, useState } from 'preact/hooks'

/** Below Firefox's limit, which is the lowest. */
const MOST_PIXELS = 8e6
/** Each end of the bar is true to scale for this long, so that it never runs out before the rows do. */
const TRUE_END = 20_000
const LARGEST_STEP = 4000
const REST_MS = 200

/** Maps an offset in a range of length `from` into one of length `to`. */
function rescale(offset: number, from: number, to: number): number {
  if (from === to || offset <= TRUE_END) return offset
  if (offset >= from - TRUE_END) return to - (from - offset)
  return TRUE_END + ((offset - TRUE_END) * (to - 2 * TRUE_END)) / (from - 2 * TRUE_END)
}

export function useScrolling(fullHeight: number) {
  const scroller = useRef<HTMLDivElement>(null)
  const [viewHeight, setViewHeight] = useState(0)
  const [wantedTop, setTop] = useState(0)
  const height = Math.min(fullHeight, MOST_PIXELS)
  const [fullRange, barRange] = [Math.max(0, fullHeight - viewHeight), Math.max(0, height - viewHeight)]
  const top = Math.min(wantedTop, fullRange)
  const last = useRef({ bar: 0, top: 0, timer: 0 }).current

  function scrollTo(offset: number): void {
    last.top = Math.max(0, Math.min(offset, fullRange))
    setTop(last.top)
    scroller.current?.scrollTo({ top: rescale(last.top, fullRange, barRange) })
    last.bar = scroller.current?.scrollTop ?? 0
  }

  function onScroll(): void {
    const bar = scroller.current?.scrollTop ?? 0
    const step = bar - last.bar
    if (step === 0) return
    const isScaled = height < fullHeight
    const isStep = isScaled && Math.abs(step) < LARGEST_STEP && bar > 0 && bar < barRange - 1
    last.top = Math.max(0, isStep ? last.top + step : rescale(bar, barRange, fullRange))
    last.bar = bar
    setTop(last.top)
    clearTimeout(last.timer)
    if (isStep) last.timer = window.setTimeout(() => scrollTo(last.top), REST_MS)
  }

  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setViewHeight(entry?.target.clientHeight ?? 0))
    if (scroller.current) observer.observe(scroller.current)
    return () => {
      observer.disconnect()
      clearTimeout(last.timer)
    }
  }, [])

  return { scroller, top, height, viewHeight, scrollTo, onScroll }
}
